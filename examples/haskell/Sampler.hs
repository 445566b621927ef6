-- | Hamiltonian Monte Carlo for Bayesian logistic regression: four chains, each on a Haskell thread.
module Main (main) where

import Control.Concurrent (forkFinally, newEmptyMVar, putMVar, takeMVar)
import Control.DeepSeq (force)
import Control.Exception (throwIO)
import Control.Monad (foldM, forM, forM_, replicateM, (>=>))
import Data.IORef (atomicModifyIORef', newIORef)
import Data.List (foldl')
import PPAML.Tracer
import Text.Printf (printf)

type Vector = [Double]

-- | Coefficients, with their log-density and its gradient.
type Point = (Vector, (Double, Vector))

truth :: Vector
truth = [-0.5, 1.2, -0.8, 0.3]

chains, warmUp, draws, observations, maxSteps :: Int
(chains, warmUp, draws, observations, maxSteps) = (4, 100, 200, 600, 4)

priorVariance, targetAcceptance :: Double
(priorVariance, targetAcceptance) = (25, 0.8)

dot :: Vector -> Vector -> Double
dot a b = sum (zipWith (*) a b)

moved :: Vector -> Double -> Vector -> Vector
moved start distance = zipWith (\x dx -> x + distance * dx) start

logistic :: Double -> Double
logistic eta = 1 / (1 + exp (-eta))

newUniform :: Int -> IO (IO Double)
newUniform seed = do
  state <- newIORef (seed * 7919 + 1)
  pure . atomicModifyIORef' state $ \old -> let new = old * 48271 `mod` 2147483647 in (new, fromIntegral new / 2147483647)

normal :: IO Double -> IO Double
normal uniform = (\u v -> sqrt (-2 * log u) * cos (2 * pi * v)) <$> uniform <*> uniform

simulate :: IO [(Vector, Double)]
simulate = newUniform 0 >>= \uniform -> replicateM observations $ do
  x <- (1 :) <$> replicateM (length truth - 1) (normal uniform)
  u <- uniform
  pure (x, if u < logistic (dot x truth) then 1 else 0)

posterior :: [(Vector, Double)] -> Vector -> Point
posterior rows beta = (beta, foldl' add (-dot beta beta / (2 * priorVariance), map (/ negate priorVariance) beta) rows)
  where
    add (density, gradient) (x, y) =
      let eta = dot x beta
       in force (density + y * eta - max eta 0 - log (1 + exp (-abs eta)), moved gradient (y - logistic eta) x)

runChain :: TracerHandle -> [(Vector, Double)] -> Int -> IO Vector
runChain tracer rows chain = withLane tracer ("chain " ++ show chain) $
  withPhase tracer "log-density" $ \logDensity -> withPhase tracer "proposal" $ \proposal -> do
    uniform <- newUniform chain
    stepsKey <- newKey tracer "steps"
    stepSizes <- newCounter tracer "step size"
    -- The result is a thunk until withPhaseRunning forces it, inside the call.
    let evaluate = withPhaseRunning logDensity . pure . posterior rows
        leapfrog size ((beta, (_, gradient)), momentum) _ = do
          let halfway = moved momentum (size / 2) gradient
          point <- evaluate (moved beta size halfway)
          pure (point, moved halfway (size / 2) (snd (snd point)))
        energy (point, momentum) = dot momentum momentum / 2 - fst (snd point)
        transition size current = do
          steps <- ceiling . (* fromIntegral maxSteps) <$> uniform
          start <- (,) current <$> mapM (const (normal uniform)) truth
          end <- withPhaseValues proposal [IntValue stepsKey steps] (foldM (leapfrog size) start [1 .. steps])
          let acceptance = exp (min 0 (energy start - energy end))
          u <- uniform
          pure (if u < acceptance then fst end else current, acceptance)
        adapt (point, size) iteration = do
          (next, acceptance) <- transition size point
          let better = size * exp ((acceptance - targetAcceptance) / sqrt (fromIntegral iteration))
          (next, better) <$ sampleCounter stepSizes better
        draw size (point, means) _ = do
          (next, _) <- transition size point
          pure (next, moved means (1 / fromIntegral draws) (fst next))
        zeros = 0 <$ truth
    (warm, size) <- withPhase tracer "warm-up" $ \phase ->
      withPhaseRunning phase (evaluate zeros >>= \point -> foldM adapt (point, 0.02) [1 .. warmUp])
    withPhase tracer "sampling" $ \phase -> withPhaseRunning phase (snd <$> foldM (draw size) (warm, zeros) [1 .. draws])

main :: IO ()
main = do
  rows <- simulate
  results <- withTracer' $ \tracer -> do
    pending <- forM [1 .. chains] $ \chain -> do
      result <- newEmptyMVar
      result <$ forkFinally (runChain tracer rows chain) (putMVar result)
    forM pending (takeMVar >=> either throwIO pure)
  printf "Posterior means from %d chains of %d draws:\n" chains draws
  forM_ (zip3 [0 :: Int ..] (foldl' (`moved` (1 / fromIntegral chains)) (0 <$ truth) results) truth) $ \(k, mean, true) ->
    printf "  beta[%d] = %6.3f  (simulated with %4.1f)\n" k mean true
  putStrLn ""
