'use strict';

const { existsSync } = require('node:fs');
const { join } = require('node:path');
const { fileURLToPath } = require('node:url');
const { isAsyncFunction, isGeneratorFunction } = require('node:util').types;

const platform = `${process.platform}-${process.arch}`;
const library = join(__dirname, 'native', `${platform}.node`);
if (!existsSync(library)) {
  throw new Error(`this ppamltracer package has no library for ${platform}; install it from its git URL to build one`);
}
const native = require(library);

/**
 * Values for a call. A safe integer or a bigint is stored as an integer; text has at most 256 bytes.
 * @typedef {Record<string, number | bigint | boolean | string>} Values
 */

/**
 * What is not set comes from the environment.
 * @typedef {object} Options
 * @property {'us' | 'ns'} [resolution] The length of a tick.
 * @property {boolean} [enabled] If false, no files are written and every call succeeds.
 * @property {string} [sideDir] A local folder for the side files.
 * @property {number | string} [maxSize] The size budget of a new trace: bytes, or text such as '100MB'.
 * @property {string} [runId] Processes with the same id join one trace, even one after another.
 */

/**
 * @typedef {'ERR_TRACER_BASE_UNSET' | 'ERR_TRACER_SETTING' | 'ERR_TRACER_ARGUMENT' | 'ERR_TRACER_OPEN'
 *   | 'ERR_TRACER_DEFINE' | 'ERR_TRACER_RECORD' | 'ERR_TRACER_CLOSE' | 'ERR_TRACER_CLOSED'} ErrorCode
 */

/** Tracing failed. The message names the file and the cause, where there is one. */
class TracerError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.name = 'TracerError';
    /** @readonly */
    this.code = code;
  }
}

/**
 * What to throw for an error of the native library. Those without our codes are about the types of arguments.
 * @param {any} error
 */
function translated(error) {
  if (error instanceof TracerError || error instanceof TypeError) return error;
  const { code, message } = error;
  return String(code).startsWith('ERR_TRACER_') ? new TracerError(code, message) : new TypeError(message);
}

/**
 * @template T
 * @param {() => T} call
 * @returns {T}
 */
function guarded(call) {
  try {
    return call();
  } catch (error) {
    throw translated(error);
  }
}

// The phase that startCurrent and stopCurrent act on.
const current = new Uint32Array(4);
const startCurrent = native.eventFunction(current, true);
const stopCurrent = native.eventFunction(current, false);

/**
 * @param {Uint32Array} phase
 * @param {boolean} starts
 */
function bareEvent(phase, starts) {
  current[0] = phase[0];
  current[1] = phase[1];
  current[2] = phase[2];
  current[3] = phase[3];
  try {
    if (starts) startCurrent();
    else stopCurrent();
  } catch (error) {
    throw translated(error);
  }
}

/** @param {Values} [values] */
function pairs(values = {}) {
  if (typeof values !== 'object') throw new TypeError('values are given as an object, as in { depth: 3 }');
  return Object.entries(values).map(([key, value]) => {
    if (typeof value === 'bigint') return [key, BigInt.asIntN(64, value) === value ? value : Number(value)];
    if (typeof value === 'boolean' || Number.isSafeInteger(value)) return [key, BigInt(value)];
    if (typeof value === 'number' || typeof value === 'string') return [key, value];
    throw new TypeError(`the value of "${key}" must be a number or a string`);
  });
}

/**
 * Records an event with values. If they are refused, the library is told so, and decides what becomes of the event.
 * @template T
 * @param {Values | undefined} values
 * @param {(pairs: unknown[] | null) => T} event
 */
function withValues(values, event) {
  let converted;
  try {
    converted = pairs(values);
  } catch (refusal) {
    guarded(() => event(null));
    throw refusal;
  }
  return guarded(() => event(converted));
}

/**
 * For the end of `run`. Closing the tracer has ended the call already, and an error would only hide the work's outcome.
 * @param {() => void} end
 */
function unlessClosed(end) {
  try {
    end();
  } catch (error) {
    if (!(error instanceof TracerError && error.code === 'ERR_TRACER_CLOSED')) throw error;
  }
}

/**
 * The file and line that called `callee`.
 * @param {Function} callee
 * @returns {[string, number]}
 */
function callerOf(callee) {
  const { prepareStackTrace } = Error;
  /** @type {{stack?: NodeJS.CallSite[]}} */
  const holder = {};
  try {
    Error.prepareStackTrace = (_, sites) => sites;
    Error.captureStackTrace(holder, callee);
    const site = holder.stack?.find((each) => each.getFileName?.());
    const file = site?.getFileName() ?? '';
    return [file.startsWith('file:') ? fileURLToPath(file) : file, site?.getLineNumber() ?? 0];
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
  }
}

/**
 * Which lane new calls start on: 0, the thread's own, unless a pending promise has a call open on it.
 * A call that started there later would be mistaken for part of the promise's.
 */
class Lanes {
  current = 0;
  /** @type {Map<number, number>} How many pending promises hold each lane. */
  #held = new Map();
  #last = 0;

  /** @param {number} lane */
  hold(lane) {
    this.#held.set(lane, (this.#held.get(lane) ?? 0) + 1);
    if (lane === this.current) this.current = this.#last = (this.#last % 0xffffffff) + 1;
  }

  /** @param {number} lane */
  release(lane) {
    const holders = (this.#held.get(lane) ?? 1) - 1;
    if (holders > 0) {
      this.#held.set(lane, holders);
    } else {
      this.#held.delete(lane);
      if (lane === 0) this.current = 0;
    }
  }
}

/** An open trace. Worker threads and child processes that open the same base join it. */
class Tracer {
  #native;
  #lanes = new Lanes();
  #isClosed = false;

  /**
   * @param {string | URL} [base] The trace is `BASE.otf` and its companions. By default, PPAMLTRACER_TRACE_BASE.
   * @param {Options} [options]
   */
  constructor(base, options = {}) {
    this.#native = guarded(() => native.open({
      ...options,
      base: base instanceof URL ? fileURLToPath(base) : base,
      maxSize: options?.maxSize?.toString(),
    }));
  }

  /**
   * The phase of this name, located at the caller.
   * @param {string} name
   */
  createPhase(name) {
    const location = callerOf(Tracer.prototype.createPhase);
    return new Phase(guarded(() => this.#native.phase(name, ...location)), this.#lanes);
  }

  /**
   * The counter of this name.
   * @param {string} name
   */
  createCounter(name) {
    return new Counter(guarded(() => this.#native.counter(name)));
  }

  /**
   * Puts the calls that this thread starts from now on in a lane of this name.
   * @param {string} name
   */
  nameLane(name) {
    guarded(() => this.#native.nameLane(name));
  }

  /** Shows buffered events to other OTF tools. Surviving a crash does not depend on it. */
  flush() {
    guarded(() => this.#native.flush());
  }

  /** Ends the open calls as unfinished, and completes the files. Throws if any event was lost. */
  close() {
    if (this.#isClosed) return;
    this.#isClosed = true;
    guarded(() => this.#native.close());
  }

  [Symbol.dispose]() {
    this.close();
  }
}

/** A named kind of work. */
class Phase {
  #native;
  #lanes;
  #words;

  /**
   * Use `tracer.createPhase`.
   * @param {any} phase
   * @param {any} lanes
   */
  constructor(phase, lanes) {
    this.#native = phase;
    this.#lanes = /** @type {Lanes} */ (lanes);
    this.#words = Uint32Array.from(phase.words());
  }

  /**
   * Starts a call. Calls nest, so for work that awaits, use `run` or `begin`.
   * @param {Values} [values]
   * @returns {void}
   */
  start(values) {
    const lane = this.#lanes.current;
    if (lane === 0 && values === undefined) bareEvent(this.#words, true);
    else this.#startWith(lane, values);
  }

  /**
   * Apart from `start`, which would otherwise allocate this closure's variables on every call.
   * @param {number} lane
   * @param {Values} [values]
   */
  #startWith(lane, values) {
    withValues(values, (converted) => this.#native.start(lane, converted));
  }

  /**
   * Stops the latest open call. With none, the stop is counted as unmatched.
   * @param {Values} [values]
   * @returns {void}
   */
  stop(values) {
    this.#stopOn(this.#lanes.current, values);
  }

  /**
   * @param {number} lane
   * @param {Values} [values]
   */
  #stopOn(lane, values) {
    if (lane === 0 && values === undefined) bareEvent(this.#words, false);
    else withValues(values, this.#native.stop.bind(this.#native, lane));
  }

  /**
   * Starts a call that may overlap others, and may end in any callback.
   * @param {Values} [values]
   * @param {string} [lane] A name for its lane.
   */
  begin(values, lane) {
    return new Span(withValues(values, (converted) => this.#native.begin(lane, converted)));
  }

  /**
   * Times `work` as one call. If it returns a promise, the call lasts until that settles.
   * @template T
   * @param {() => T} work
   * @param {Values} [values]
   * @returns {T extends PromiseLike<infer R> ? Promise<R> : T}
   */
  run(work, values) {
    if (isAsyncFunction(work) && !isGeneratorFunction(work)) {
      const span = this.begin(values);
      return /** @type {any} */ (Promise.resolve(work()).finally(() => unlessClosed(() => span.end())));
    }
    const lane = this.#lanes.current;
    let isPending = false;
    this.start(values);
    try {
      const result = /** @type {any} */ (work());
      isPending = typeof result?.then === 'function';
      return isPending ? /** @type {any} */ (this.#stopWhenSettled(lane, result)) : result;
    } finally {
      if (!isPending) unlessClosed(() => this.#stopOn(lane));
    }
  }

  /**
   * @param {number} lane
   * @param {PromiseLike<unknown>} pending
   */
  #stopWhenSettled(lane, pending) {
    /** @type {bigint | null} No other stop ends the call, and this ends no other. */
    let reservation = null;
    unlessClosed(() => (reservation = guarded(() => this.#native.reserve(lane))));
    this.#lanes.hold(lane);
    return Promise.resolve(pending).finally(() => {
      this.#lanes.release(lane);
      unlessClosed(() =>
        reservation === null ? this.#stopOn(lane) : guarded(() => this.#native.stopReserved(lane, reservation)),
      );
    });
  }

  /**
   * Records a call that has already finished. Times are milliseconds as numbers, from `performance.now()`
   * or, with `clock: 'epoch'`, `Date.now()`; or nanoseconds as bigints, from `process.hrtime.bigint()` or since 1970.
   * @param {number | bigint} start
   * @param {number | bigint} end
   * @param {{lane?: string, clock?: 'monotonic' | 'epoch', values?: Values}} [options]
   */
  record(start, end, { lane = 'recorded', clock = 'monotonic', values } = {}) {
    if (clock !== 'monotonic' && clock !== 'epoch') throw new TypeError("the clock must be 'monotonic' or 'epoch'");
    const [from, to] = [start, end].map((time) => nanoseconds(time, clock === 'epoch'));
    withValues(values, (converted) => this.#native.record(lane, clock === 'epoch', from, to, converted));
  }
}

/** @type {bigint | undefined} Where `performance.now()` starts, on the monotonic clock. */
let performanceOrigin;

/**
 * @param {number | bigint} time
 * @param {boolean} sinceEpoch
 */
function nanoseconds(time, sinceEpoch) {
  let ns = typeof time === 'bigint' ? time : -1n;
  if (typeof time === 'number' && Number.isFinite(time)) {
    // A pause between the two reads only makes the origin later, so the earliest of a few is best.
    const estimate = () => -BigInt(Math.round(performance.now() * 1e6)) + process.hrtime.bigint();
    performanceOrigin ??= [estimate(), estimate(), estimate()].reduce((a, b) => (a < b ? a : b));
    const whole = Math.floor(time);
    ns = BigInt(whole) * 1000000n + BigInt(Math.round((time - whole) * 1e6)) + (sinceEpoch ? 0n : performanceOrigin);
  }
  if (BigInt.asUintN(64, ns) !== ns) throw new TracerError('ERR_TRACER_ARGUMENT', `${time} is not a time`);
  return ns;
}

/** A running call with a lane to itself. */
class Span {
  #native;

  /**
   * Use `phase.begin`.
   * @param {any} span
   */
  constructor(span) {
    this.#native = span;
  }

  /**
   * Ends the call. Ending it again does nothing.
   * @param {Values} [values]
   */
  end(values) {
    const span = this.#native;
    this.#native = undefined;
    if (span) withValues(values, (converted) => span.end(converted));
  }

  [Symbol.dispose]() {
    this.end();
  }
}

/** A series of numbers over time. */
class Counter {
  #native;

  /**
   * Use `tracer.createCounter`.
   * @param {any} counter
   */
  constructor(counter) {
    this.#native = counter;
  }

  /**
   * Records the counter's value now.
   * @param {number} value
   */
  sample(value) {
    guarded(() => this.#native.sample(value));
  }
}

module.exports = { Counter, Phase, Span, Tracer, TracerError };
