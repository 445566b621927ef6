{-# LANGUAGE ScopedTypeVariables #-}

-- | Scenarios NAME.
module Main (main) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import PPAML.Tracer
import System.Environment (getArgs, unsetEnv)
import System.IO.Unsafe (unsafeInterleaveIO)
import System.Timeout (timeout)

onThreads :: Int -> IO () -> IO ()
onThreads count work = do
  done <- newEmptyMVar
  replicateM_ count (forkFinally work (putMVar done))
  replicateM_ count (takeMVar done >>= either throwIO pure)

scenario :: String -> PhaseHandle -> PhaseHandle -> IO ()
scenario "threads" a b = onThreads 1000 (withPhaseRunning_ a (yield >> withPhaseRunning_ b (threadDelay 10000)))
scenario "laziness" a b = do
  let lazily = unsafeInterleaveIO (threadDelay 50000 >> putStrLn "forced") >>= \thunk -> pure [Just thunk]
  _ <- withPhaseRunning a lazily
  putStrLn "between"
  void (withPhaseRunning_ b lazily)
scenario "interrupts" a b = onThreads 4 . forM_ [1 .. 100] $ \microseconds ->
  timeout microseconds (forever (withPhaseRunning_ a (withPhaseValues b [] yield)))
scenario _ a _ = withPhaseRunning a (pure ())

-- | Which of the ancestors catch what the action throws.
catchers :: IO () -> IO ()
catchers action = do
  Left thrown <- try action
  let name label caught = [label | Just _ <- [caught]]
  putStrLn . unwords . concat $
    [ name "tracer" (fromException thrown :: Maybe TracerException),
      name "base" (fromException thrown :: Maybe TraceBaseUndefined),
      name "otf" (fromException thrown :: Maybe OTFException),
      name "manager" (fromException thrown :: Maybe OTFManagerException),
      name "writer" (fromException thrown :: Maybe OTFWriterException),
      name "timing" (fromException thrown :: Maybe TimingException)
    ]

main :: IO ()
main = do
  [name] <- getArgs
  escaped <- withTracer' $ \tracer -> withPhase tracer "a" $ \a -> a <$ withPhase tracer "b" (scenario name a)
  when (name == "exceptions") $ do
    unsetEnv "PPAMLTRACER_TRACE_BASE"
    mapM_ catchers [withPhaseRunning_ escaped mempty, withTracer' mempty, withTracer "missing/t" mempty]
    mapM_ catchers [throwIO (OTFManagerInitializationFailure ""), throwIO (ClockAcquisitionFailure "")]
