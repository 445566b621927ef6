// A row of the timeline as data: single calls, and joined ones with their mix of phases. Times are ticks.
/* exported unpackRow, firstReaching */
'use strict';

/**
 * @typedef {[numbers: number[], notes: [block: number, lines: string[]][]]} PackedRow
 * @typedef {object} Block
 * @property {number} start
 * @property {number} end
 * @property {number} phase -1 if it is joined
 * @property {number} calls
 * @property {number[]} mix of a joined one: each phase, and then its time
 * @property {string[]} note
 */

/** @type {never[]} */
const NOTHING = [];

/** @param {PackedRow} packed */
function unpackRow([numbers, notes]) {
  /** @type {Block[]} */
  const blocks = [];
  for (let at = 0, end = 0; at < numbers.length;) {
    const start = end + numbers[at++];
    end = start + numbers[at++];
    const phase = numbers[at++];
    if (phase >= 0) blocks.push({ start, end, phase, calls: 1, mix: NOTHING, note: NOTHING });
    else blocks.push({ start, end, phase: -1, calls: numbers[at++], mix: numbers.slice(at, (at -= 2 * phase)), note: NOTHING });
  }
  notes.forEach(([index, lines]) => (blocks[index].note = lines));
  return blocks;
}

/** The index of the first block that ends at or after a time. @param {Block[]} blocks @param {number} tick */
function firstReaching(blocks, tick) {
  let [low, high] = [0, blocks.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (blocks[middle].end < tick) low = middle + 1;
    else high = middle;
  }
  return low;
}
