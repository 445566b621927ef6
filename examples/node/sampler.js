'use strict';
// Hamiltonian Monte Carlo for Bayesian logistic regression: four chains, each on a worker thread.

const { once } = require('node:events');
const { Worker, isMainThread, parentPort, workerData } = require('node:worker_threads');
const { Tracer } = require('ppamltracer');

const TRUTH = [-0.5, 1.2, -0.8, 0.3];
const [CHAINS, WARM_UP, DRAWS, OBSERVATIONS, MAX_STEPS] = [4, 300, 1000, 1000, 8];
const [PRIOR_VARIANCE, TARGET_ACCEPTANCE] = [25, 0.8];

/** @typedef {{beta: number[], logDensity: number, gradient: number[]}} Point */

/** @param {number} seed */
function generator(seed) {
  let state = seed * 7919 + 1;
  const uniform = () => (state = (state * 48271) % 2147483647) / 2147483647;
  return { uniform, normal: () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform()) };
}

/** @type {(a: number[], b: number[]) => number} */
const dot = (a, b) => a.reduce((sum, x, k) => sum + x * b[k], 0);
/** @type {(start: number[], distance: number, direction: number[]) => number[]} */
const moved = (start, distance, direction) => start.map((x, k) => x + distance * direction[k]);
/** @param {number} eta */
const logistic = (eta) => (1 + Math.tanh(eta / 2)) / 2;

/**
 * @param {Tracer} tracer
 * @param {number} chain
 */
function runChain(tracer, chain) {
  const [source, random] = [generator(0), generator(chain)];
  const data = Array.from({ length: OBSERVATIONS }, () => {
    const x = TRUTH.map((_, k) => (k === 0 ? 1 : source.normal()));
    return { x, y: Number(source.uniform() < logistic(dot(x, TRUTH))) };
  });
  tracer.nameLane(`chain ${chain}`);
  const density = tracer.createPhase('log-density');
  const proposal = tracer.createPhase('proposal');
  const stepSizes = tracer.createCounter('step size');

  /** @type {(beta: number[]) => Point} */
  const evaluate = (beta) =>
    density.run(() => {
      let logDensity = -dot(beta, beta) / (2 * PRIOR_VARIANCE);
      const gradient = beta.map((b) => -b / PRIOR_VARIANCE);
      for (const { x, y } of data) {
        const eta = dot(x, beta);
        const residual = y - logistic(eta);
        logDensity += y * eta - Math.max(eta, 0) - Math.log1p(Math.exp(-Math.abs(eta)));
        x.forEach((value, k) => (gradient[k] += residual * value));
      }
      return { beta, logDensity, gradient };
    });

  let current = evaluate(TRUTH.map(() => 0));
  let stepSize = 0.02;

  // Returns the probability with which the proposal was accepted.
  function transition() {
    const steps = 1 + Math.floor(random.uniform() * MAX_STEPS);
    let [point, momentum] = [current, TRUTH.map(random.normal)];
    const energy = dot(momentum, momentum) / 2 - point.logDensity;
    proposal.start({ steps });
    for (let step = 0; step < steps; step++) {
      momentum = moved(momentum, stepSize / 2, point.gradient);
      point = evaluate(moved(point.beta, stepSize, momentum));
      momentum = moved(momentum, stepSize / 2, point.gradient);
    }
    proposal.stop();
    const acceptance = Math.exp(Math.min(0, energy - dot(momentum, momentum) / 2 + point.logDensity));
    if (random.uniform() < acceptance) current = point;
    return acceptance;
  }

  tracer.createPhase('warm-up').run(() => {
    for (let iteration = 1; iteration <= WARM_UP; iteration++) {
      stepSize *= Math.exp((transition() - TARGET_ACCEPTANCE) / Math.sqrt(iteration));
      stepSizes.sample(stepSize);
    }
  });
  return tracer.createPhase('sampling').run(() => {
    let means = TRUTH.map(() => 0);
    for (let draw = 0; draw < DRAWS; draw++) {
      transition();
      means = moved(means, 1 / DRAWS, current.beta);
    }
    return means;
  });
}

async function main() {
  // Each worker opens the same base, and so joins the trace.
  const tracer = new Tracer();
  if (isMainThread) {
    const workers = Array.from({ length: CHAINS }, (_, chain) => new Worker(__filename, { workerData: chain + 1 }));
    const chains = await Promise.all(workers.map(async (worker) => (await once(worker, 'message'))[0]));
    tracer.close();
    console.log(`Posterior means from ${CHAINS} chains of ${DRAWS} draws:`);
    TRUTH.forEach((truth, k) => {
      const mean = chains.reduce((sum, means) => sum + means[k], 0) / CHAINS;
      console.log(`  beta[${k}] = ${mean.toFixed(3).padStart(6)}  (simulated with ${truth.toFixed(1).padStart(4)})`);
    });
    console.log();
  } else {
    const means = runChain(tracer, workerData);
    tracer.close();
    parentPort?.postMessage(means);
  }
}

main();
