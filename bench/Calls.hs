-- | Calls CASE COUNT: the Haskell counterpart of calls.c. The eventlog case needs +RTS -l-au.
module Main (main) where

import Control.Monad (foldM, forM_, replicateM_, void, (<$!>))
import Data.List (insert)
import Data.Word (Word64)
import Debug.Trace (traceEventIO)
import Foreign (Ptr, mallocArray, peekElemOff, pokeElemOff)
import GHC.Clock (getMonotonicTimeNSec)
import PPAML.Tracer
import qualified Spaced
import System.Environment (getArgs, lookupEnv)

run :: String -> (IO () -> IO ()) -> IO ()
run "clock" loop = loop (getMonotonicTimeNSec >> void getMonotonicTimeNSec)
run "eventlog" loop = loop (traceEventIO "START step" >> traceEventIO "STOP step")
run _ loop = withTracer "trace" $ \tracer -> withPhase tracer "step" $ \phase -> loop (withPhaseRunning phase (pure ()))
{-# INLINE run #-}

timed :: IO () -> IO Word64
timed action = do
  started <- getMonotonicTimeNSec
  action
  subtract started <$!> getMonotonicTimeNSec
{-# INLINE timed #-}

-- | The longest thousandth, in order.
longest :: Int -> Ptr Word64 -> IO [Word64]
longest count pauses = foldM keep (replicate (count `div` 1000 + 1) 0) [0 .. count - 1]
  where
    keep kept turn = (\pause -> if all (< pause) (take 1 kept) then drop 1 (insert pause kept) else kept) <$!> peekElemOff pauses turn

main :: IO ()
main = do
  [name, text] <- getArgs
  shape <- lookupEnv "SHAPE"
  maybe emptyCalls (const Spaced.main) shape name (read text)

emptyCalls :: String -> Int -> IO ()
emptyCalls name count = do
  wantsPauses <- lookupEnv "PAUSES"
  figures <- case wantsPauses of
    Nothing -> (: [0]) <$> timed (run name (replicateM_ count))
    Just _ -> do
      pauses <- mallocArray count
      run name $ \call -> forM_ [0 .. count - 1] $ \turn -> timed call >>= pokeElemOff pauses turn
      (\kept -> [minimum kept, maximum kept]) <$> longest count pauses
  putStrLn (unwords (map show figures))
