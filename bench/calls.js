'use strict';
// calls.js CASE COUNT: the Node counterpart of calls.c. Each case is warmed up first.

const { Tracer } = require('ppamltracer');

/**
 * @param {(phase: import('ppamltracer').Phase, count: number) => void} loop
 * @returns {(count: number) => void}
 */
const traced = (loop) => (count) => {
  const tracer = new Tracer('trace');
  loop(tracer.createPhase('step'), count);
  tracer.close();
};

const nothing = () => {};

/** @type {Record<string, (count: number) => unknown>} */
const cases = {
  clock(count) {
    let sum = 0;
    for (let i = 0; i < count; i++) sum += performance.now() - performance.now();
    return sum;
  },
  start_stop: traced((phase, count) => {
    for (let i = 0; i < count; i++) {
      phase.start();
      phase.stop();
    }
  }),
  run: traced((phase, count) => {
    for (let i = 0; i < count; i++) phase.run(nothing);
  }),
};

const [name, count] = process.argv.slice(2);
for (let round = 0; round < 5; round++) cases[name](50000);
const started = process.hrtime.bigint();
cases[name](Number(count));
console.log(`${process.hrtime.bigint() - started} 0`);
