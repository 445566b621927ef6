-- | Calls CASE COUNT: the Haskell counterpart of calls.c. The eventlog case needs +RTS -l-au.
module Main (main) where

import Control.Monad (replicateM_)
import Debug.Trace (traceEventIO)
import GHC.Clock (getMonotonicTimeNSec)
import PPAML.Tracer
import System.Environment (getArgs)

run :: String -> Int -> IO ()
run "clock" count = replicateM_ count (getMonotonicTimeNSec >> getMonotonicTimeNSec)
run "eventlog" count = replicateM_ count (traceEventIO "START step" >> traceEventIO "STOP step")
run _ count = withTracer "trace" $ \tracer ->
  withPhase tracer "step" $ \phase -> replicateM_ count (withPhaseRunning phase (pure ()))

main :: IO ()
main = do
  [name, count] <- getArgs
  started <- getMonotonicTimeNSec
  run name (read count)
  ended <- getMonotonicTimeNSec
  putStrLn (show (ended - started) ++ " 0")
