'use strict';
// calls.js CASE COUNT: the Node counterpart of calls.c. Each case is warmed up first.

const { Tracer } = require('ppamltracer');

const [name, count] = process.argv.slice(2);
const pauses = new Float64Array(process.env.PAUSES ? Number(count) : 0);

/** @param {number} count @param {(turn: number) => unknown} call */
function repeat(count, call) {
  if (!pauses.length) {
    for (let turn = 0; turn < count; turn++) call(turn);
    return;
  }
  for (let turn = 0, last = performance.now(); turn < count; turn++) {
    call(turn);
    last += pauses[turn] = performance.now() - last;
  }
}

/** @type {import('ppamltracer').Phase} */
let phase;

/** @param {() => void} call @returns {(count: number) => void} */
const traced = (call) => (count) => {
  const tracer = new Tracer('trace');
  phase = tracer.createPhase('step');
  repeat(count, call);
  tracer.close();
};

const readClockTwice = () => performance.now() - performance.now();

/** @param {number} turn */
function markTwice(turn) {
  performance.mark('start');
  performance.mark('stop');
  // Marks pile up in memory until they are cleared.
  if (turn % 10000 === 0) performance.clearMarks();
}

/** @type {Record<string, (count: number) => void>} */
const cases = {
  clock: (count) => repeat(count, readClockTwice),
  start_stop: traced(() => {
    phase.start();
    phase.stop();
  }),
  mark: (count) => repeat(count, markTwice),
};

function timeEmptyCalls() {
  for (let round = 0; round < 5; round++) cases[name](50000);
  const started = process.hrtime.bigint();
  cases[name](Number(count));
  const elapsed = process.hrtime.bigint() - started;
  /** @param {number} rank */
  const longest = (rank) => Math.round(1e6 * pauses[pauses.length - 1 - rank]);
  pauses.sort();
  console.log(pauses.length ? `${longest(Math.floor(pauses.length / 1000))} ${longest(0)}` : `${elapsed} 0`);
}

if (process.env.SHAPE) require('./spaced').main(name, Number(count));
else timeEmptyCalls();
