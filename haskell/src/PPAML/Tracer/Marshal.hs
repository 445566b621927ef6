{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnliftedFFITypes #-}

-- | From Haskell's values to the C library's, and from its codes to exceptions.
module PPAML.Tracer.Marshal
  ( Key (..),
    Value (..),
    claimSystemThread,
    currentTask,
    check,
    failWith,
    lastingPhase,
    onOneThread,
    withName,
    withPath,
    withValues,
  )
where

import Control.Concurrent (isCurrentThreadBound, myThreadId, rtsSupportsBoundThreads, runInBoundThread)
import Control.Exception (Exception, throwIO)
import Control.Monad (unless)
import Data.IORef (IORef, atomicModifyIORef', newIORef, readIORef)
import Data.Int (Int64)
import Data.Word (Word64)
import Foreign (ForeignPtr, Ptr, allocaBytes, castPtr, copyBytes, newArray, nullPtr, peekArray, plusPtr, pokeByteOff, withForeignPtr)
import Foreign.C (CInt, CLong (..), CSize, CString)
import GHC.Conc.Sync (ThreadId (..))
import GHC.Exts (ThreadId#)
import qualified GHC.Foreign as Encoded
import GHC.IO.Encoding (getFileSystemEncoding)
import GHC.IO.Encoding.Failure (CodingFailureMode (RoundtripFailure))
import GHC.IO.Encoding.UTF8 (mkUTF8)
import qualified PPAML.Tracer.Foreign as C
import System.IO.Unsafe (unsafePerformIO)

-- | The name of a value on calls.
newtype Key = Key (ForeignPtr C.Key)

-- | A value on a call.
data Value
  = IntValue Key Int64
  | FloatValue Key Double
  | -- | At most 256 bytes as UTF-8.
    TextValue Key String

foreign import ccall unsafe "rts_getThreadId" threadNumber :: ThreadId# -> CLong

-- | Haskell threads move between system threads, so each records as a task. One that has a system
-- thread to itself gets 0, records on that, and so has CPU times.
currentTask :: IO Word64
currentTask = isCurrentThreadBound >>= \isBound -> if isBound then pure 0 else unboundTask
{-# INLINE currentTask #-}

unboundTask :: IO Word64
unboundTask = do
  ThreadId thread <- myThreadId
  owner <- readIORef systemThreadOwner
  let task = fromIntegral (threadNumber thread) + 1
  pure $! if task == owner then 0 else task
{-# INLINE unboundTask #-}

-- | Without @-threaded@ there is one system thread. It goes to the first thread to open a tracer.
systemThreadOwner :: IORef Word64
systemThreadOwner = unsafePerformIO (newIORef 0)
{-# NOINLINE systemThreadOwner #-}

claimSystemThread :: IO ()
claimSystemThread = unless rtsSupportsBoundThreads $ do
  task <- unboundTask
  atomicModifyIORef' systemThreadOwner (\owner -> (if owner == 0 then task else owner, ()))

-- | Throws the library's message unless the call gives 0.
check :: (Exception e) => (String -> e) -> IO CInt -> IO ()
check failure call = call >>= \code -> unless (code == 0) (failWith failure)
{-# INLINE check #-}

failWith :: (Exception e) => (String -> e) -> IO a
failWith failure = C.lastError >>= Encoded.peekCString (mkUTF8 RoundtripFailure) >>= throwIO . failure

-- | One copy of each phase's struct, never freed, so that no handle can dangle.
phases :: IORef [([Word64], Ptr C.Phase)]
phases = unsafePerformIO (newIORef [])
{-# NOINLINE phases #-}

lastingPhase :: (Ptr C.Phase -> IO ()) -> IO (Ptr C.Phase)
lastingPhase create = do
  content <- allocaBytes C.phaseSize $ \phase -> create phase >> peekArray (C.phaseSize `div` 8) (castPtr phase)
  let keep = newArray content >>= \copy -> atomicModifyIORef' phases (\known -> ((content, castPtr copy) : known, castPtr copy))
  readIORef phases >>= maybe keep pure . lookup content

-- | The message of a failure stays on the system thread that had it.
onOneThread :: IO a -> IO a
onOneThread = if rtsSupportsBoundThreads then runInBoundThread else id

-- | As UTF-8, whatever the locale. A NUL would end the C string, so it becomes a space.
withName :: String -> (CString -> IO a) -> IO a
withName = Encoded.withCString (mkUTF8 RoundtripFailure) . map (\c -> if c == '\0' then ' ' else c)

withPath :: Maybe FilePath -> (CString -> IO a) -> IO a
withPath Nothing use = use nullPtr
withPath (Just path) use = getFileSystemEncoding >>= \encoding -> Encoded.withCString encoding path use

withValues :: [Value] -> (Ptr C.Value -> CSize -> IO a) -> IO a
withValues values use = allocaBytes (count * C.valueSize) $ \array ->
  foldr ($) (use array (fromIntegral count)) (zipWith poke' (iterate (`plusPtr` C.valueSize) array) values)
  where
    count = length values
    -- Each takes the rest of the action, because a text must stay allocated until the end.
    poke' at (IntValue key int) rest = header at key C.valueInt >> pokeByteOff at C.valueIntegerOffset int >> rest
    poke' at (FloatValue key real) rest = header at key C.valueFloat >> pokeByteOff at C.valueRealOffset real >> rest
    poke' at (TextValue key text) rest = withName text $ \bytes ->
      header at key C.valueText >> pokeByteOff at C.valueTextOffset bytes >> rest
    header :: Ptr C.Value -> Key -> CInt -> IO ()
    header at (Key key) kind = do
      withForeignPtr key $ \from -> copyBytes (castPtr (at `plusPtr` C.valueKeyOffset)) from C.keySize
      pokeByteOff at C.valueKindOffset kind
