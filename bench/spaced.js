'use strict';
// The cases of calls.js with SHAPE=spaced: 300 phases, and a microsecond of work after each event.

const { Tracer } = require('ppamltracer');

const [PHASES, BLOCK] = [300, 1200];
const state = new Int32Array([1, 10000]);
const names = Array.from({ length: PHASES }, (_, number) => `function_${number}`);
/** @type {import('ppamltracer').Phase[]} */
let phases = [];

function work() {
  let value = state[0];
  for (let step = state[1]; step > 0; step--) value = (Math.imul(value, 1664525) + 1) | 0;
  state[0] = value;
}

function bare() {
  for (let turn = 0; turn < BLOCK; turn++) {
    work();
    work();
  }
}

/** @type {Record<string, () => void>} */
const blocks = {
  clock() {
    for (let turn = 0; turn < BLOCK; turn++) {
      performance.now();
      work();
      performance.now();
      work();
    }
  },
  start_stop() {
    for (let turn = 0; turn < BLOCK; turn++) {
      phases[turn % PHASES].start();
      work();
      phases[turn % PHASES].stop();
      work();
    }
  },
  mark() {
    for (let turn = 0; turn < BLOCK; turn++) {
      performance.mark(names[turn % PHASES]);
      work();
      performance.mark(names[turn % PHASES]);
      work();
    }
    performance.clearMarks();
  },
};

/** @param {() => void} act */
function nanoseconds(act) {
  const started = process.hrtime.bigint();
  act();
  return Number(process.hrtime.bigint() - started);
}

/** @param {string} name @param {number} count */
function main(name, count) {
  state[1] = Math.ceil((state[1] * 1000) / Math.min(...Array.from({ length: 500 }, () => nanoseconds(work))));
  let added = 0;
  // The first round warms up.
  for (const calls of [60000, count]) {
    const tracer = new Tracer('trace');
    phases = names.map((phase) => tracer.createPhase(phase));
    added = 0;
    for (let left = calls; left > 0; left -= BLOCK) added += nanoseconds(blocks[name]) - nanoseconds(bare);
    added += nanoseconds(() => name === 'start_stop' && tracer.flush());
    tracer.close();
  }
  console.log(`${added} 0`);
}

module.exports = { main };
