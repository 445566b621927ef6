{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}
{-# LANGUAGE UnliftedFFITypes #-}

-- | A start and its stop around an action, whatever exceptions come.
--
-- Masking them would cost a third as much as the call. Instead, a flag says whether the call is open.
module PPAML.Tracer.Bracket (timed) where

import Control.Exception (onException)
import Data.Word (Word64)
import Foreign (Ptr)
import Foreign.C (CInt (..))
import GHC.Exts (MutableByteArray#, RealWorld, newByteArray#, setByteArray#)
import GHC.IO (IO (..))
import PPAML.Tracer.Exceptions (OTFPhaseEntryFailure (..), OTFPhaseExitFailure (..))
import qualified PPAML.Tracer.Foreign as C
import PPAML.Tracer.Marshal (check, currentTask)

data Flag = Flag (MutableByteArray# RealWorld)

foreign import ccall unsafe "hs_ppamltracer_start" start :: Ptr C.Phase -> Word64 -> MutableByteArray# RealWorld -> IO CInt

foreign import ccall unsafe "hs_ppamltracer_stop" stopIfOpen :: Ptr C.Phase -> Word64 -> MutableByteArray# RealWorld -> IO CInt

newFlag :: IO Flag
newFlag = IO $ \world -> case newByteArray# 1# world of
  (# made, bytes #) -> (# setByteArray# bytes 0# 1# 0# made, Flag bytes #)
{-# INLINE newFlag #-}

timed :: Ptr C.Phase -> IO a -> IO a
timed phase action = do
  task <- currentTask
  Flag isOpen <- newFlag
  let stop = check OTFPhaseExitFailure (stopIfOpen phase task isOpen)
  (check OTFPhaseEntryFailure (start phase task isOpen) *> action <* stop) `onException` stop
{-# INLINE timed #-}
