'use strict';
// Traces WebPPL's MCMC through its callbacks. It needs `npm install webppl`.

const { Tracer } = require('ppamltracer');
const webppl = require('webppl');

const [BURN, SAMPLES] = [500, 2000];
const model = `
  var heights = [1.8, 2.4, 1.9, 2.2, 1.7];
  expectation(Infer({method: 'MCMC', burn: ${BURN}, samples: ${SAMPLES}, callbacks: [globalStore.tracing]}, function() {
    var mean = gaussian(0, 3);
    map(function(height) { observe(Gaussian({mu: mean, sigma: 0.5}), height); }, heights);
    return mean;
  }))`;

const tracer = new Tracer();
const [compilation, initialisation, iteration] = ['compilation', 'initialisation', 'iteration'].map((name) => tracer.createPhase(name));
const score = tracer.createCounter('score');

// WebPPL reports the end of each iteration, which is also the start of the next.
let remaining = 0;
const tracing = {
  /** @param {number} iterations */
  setup(iterations) {
    remaining = iterations;
    initialisation.start();
  },
  initialize() {
    initialisation.stop();
    iteration.start();
  },
  /** @param {{score: number}} trace */
  iteration(trace) {
    iteration.stop({ stage: remaining > SAMPLES ? 'burn-in' : 'sampling' });
    score.sample(trace.score);
    if (--remaining > 0) iteration.start();
  },
};

/** @type {(store: unknown, mean: number) => void} */
const report = (_, mean) => {
  console.log(`Posterior mean: ${mean.toFixed(3)}\n`);
  tracer.close();
};
webppl.prepare(compilation.run(() => webppl.compile(model)), report, { initialStore: { tracing } }).run();
