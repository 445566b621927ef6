'use strict';
// scenarios.js NAME

const assert = require('node:assert/strict');
const { once } = require('node:events');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');
const { Tracer, TracerError } = require('ppamltracer');

// Timers may fire up to a millisecond early.
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms + 2));
const tracer = new Tracer();
const [outer, step] = [tracer.createPhase('outer'), tracer.createPhase('step')];
const overlap = (work) => Promise.all([step.run(work(100)), sleep(50).then(() => step.run(work(300)))]);

const scenarios = {
  asyncFunctions: () => overlap((ms) => async () => await sleep(ms)),
  returnedPromises: () => overlap((ms) => () => sleep(ms)),

  // The call of 100 ms starts the one of 300, or is under way when that starts.
  async nestedPromises() {
    let inner;
    await step.run(() => {
      inner = step.run(() => sleep(300));
      return sleep(100);
    });
    await inner;
  },

  async promiseInAPlainCall() {
    step.start();
    const inner = step.run(() => sleep(300));
    await sleep(100);
    step.stop();
    await inner;
  },

  async generator() {
    const numbers = step.run(async function* () {
      yield 1;
    });
    assert.equal((await numbers.next()).value, 1);
  },

  async nesting() {
    assert.equal(outer.run(() => step.run(() => 7)), 7);
    outer.start();
    const pending = step.run(() => sleep(10));
    outer.stop();
    outer.run(() => step.run(() => {}));
    await pending;
    outer.run(() => step.run(() => {}));
  },

  async failures() {
    const failure = new Error('mine');
    const fail = () => {
      throw failure;
    };
    assert.throws(() => step.run(fail), failure);
    await assert.rejects(step.run(async () => fail()), failure);
    await assert.rejects(step.run(() => Promise.reject(failure)), failure);
    step.start();
    assert.throws(() => step.stop({ value: {} }), TypeError);
    assert.throws(() => tracer.createPhase(5), TypeError);
    assert.throws(() => step.record(NaN, 1), { code: 'ERR_TRACER_ARGUMENT' });
    assert.throws(() => new Tracer('u', { resolution: 'ms' }), { code: 'ERR_TRACER_ARGUMENT' });
    const span = step.begin();
    span[Symbol.dispose]();
    span.end();
    assert.throws(() => step.begin('gpu'), TypeError);
    const outlasting = outer.run(async () => await sleep(1).then(() => 42));
    tracer[Symbol.dispose]();
    assert.equal(await outlasting, 42);
    for (const use of [() => step.start(), () => step.stop(), () => step.begin(), () => tracer.flush()]) {
      assert.throws(use, (error) => error instanceof TracerError && error.code === 'ERR_TRACER_CLOSED');
    }
  },

  record() {
    const [hrtime, now, date] = [process.hrtime.bigint(), performance.now(), Date.now()];
    console.log(Number(process.hrtime.bigint() - hrtime));
    step.record(hrtime - 10000000n, hrtime, { lane: 'hrtime' });
    step.record(now - 10, now, { lane: 'performance' });
    step.record(date - 10, date, { lane: 'date', clock: 'epoch' });
  },

  async workers() {
    const workers = [0, 1, 2].map(() => new Worker(__filename));
    await Promise.all(workers.map((worker) => once(worker, 'message')));
    await Promise.all(workers.map((worker) => worker.terminate()));
  },
};

if (isMainThread) {
  Promise.resolve(scenarios[process.argv[2]]()).then(() => tracer.close());
} else {
  // It is terminated with its tracer open.
  for (let i = 0; i < 100000; i++) step.run(() => {});
  parentPort.postMessage('done');
  setTimeout(() => {}, 60000);
}
