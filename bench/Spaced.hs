-- | The cases of Calls.hs with SHAPE=spaced: 300 phases, and a microsecond of work after each event.
module Spaced (main) where

import Control.Monad (forM_, replicateM, void)
import Data.Word (Word64)
import Debug.Trace (traceEventIO)
import Foreign (Ptr, new, peek, poke)
import GHC.Clock (getMonotonicTimeNSec)
import PPAML.Tracer

work :: Ptr Word64 -> Int -> IO ()
work state steps = peek state >>= poke state . go steps
  where
    go :: Int -> Word64 -> Word64
    go 0 value = value
    go left value = go (left - 1) $! value * 6364136223846793005 + 1
{-# NOINLINE work #-}

nanoseconds :: IO () -> IO Int
nanoseconds action = do
  started <- getMonotonicTimeNSec
  action
  ended <- getMonotonicTimeNSec
  pure $! fromIntegral (ended - started)

withPhases :: TracerHandle -> [String] -> ([PhaseHandle] -> IO a) -> IO a
withPhases _ [] use = use []
withPhases tracer (name : names) use = withPhase tracer name $ \phase -> withPhases tracer names (use . (phase :))

main :: String -> Int -> IO ()
main name count = withTracer "trace" $ \tracer -> withPhases tracer ["function_" ++ show n | n <- [1 .. 300 :: Int]] $ \phases -> do
  state <- new 1
  least <- minimum <$> replicateM 200 (nanoseconds (work state 10000))
  let steps = 10000 * 1000 `div` least + 1
      block = concat (replicate 4 phases)
      bare = forM_ block $ \_ -> work state steps >> work state steps
      calls = case name of
        "clock" -> forM_ block $ \_ -> void getMonotonicTimeNSec >> work state steps >> void getMonotonicTimeNSec >> work state steps
        "eventlog" -> forM_ block $ \_ -> traceEventIO "START step" >> work state steps >> traceEventIO "STOP step" >> work state steps
        _ -> forM_ block $ \phase -> withPhaseRunning_ phase (work state steps) >> work state steps
  added <- replicateM (count `div` length block) ((-) <$> nanoseconds calls <*> nanoseconds bare)
  flushing <- nanoseconds (flushTracer tracer)
  putStrLn (show (sum added + flushing) ++ " 0")
