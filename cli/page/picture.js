// The timeline's colours. In each column of a row, a phase gets as many pixels as it has of that column's time.
/* global firstReaching */
/* exported Picture, BAR_HEIGHT, ROW_HEIGHT */
'use strict';

const BAR_HEIGHT = 16;
/** Under the bar, a strip shows where there are calls, however short. */
const ROW_HEIGHT = BAR_HEIGHT + 3;
const FADED = 0x38;

const colourPen = /** @type {CanvasRenderingContext2D} */ (document.createElement('canvas').getContext('2d'));

/** @param {string} css @param {number} alpha */
function pixelOf(css, alpha) {
  colourPen.fillStyle = css;
  const rgb = parseInt(colourPen.fillStyle.slice(1), 16);
  return new Uint32Array(Uint8Array.of(rgb >> 16, rgb >> 8, rgb, alpha).buffer)[0];
}

class Picture {
  pixels = new Uint32Array(0);
  width = 0;
  /** Where the row that is being painted starts. */
  offset = 0;
  /** The phases in the column that is being added up. @type {number[]} */
  present = [];

  /** @param {Phases} phases @param {string} ink */
  constructor(phases, ink) {
    this.marks = phases.marks();
    this.shades = Uint32Array.from(phases.labels, (_, phase) => pixelOf(phases.colour(phase), this.marks?.[phase] === false ? FADED : 255));
    this.plainStrip = pixelOf(ink, 0x50);
    this.markedStrip = pixelOf(ink, 255);
    /** Each phase's pixels in that column, or -1. */
    this.amounts = new Float64Array(phases.labels.length).fill(-1);
    /** What each is owed from earlier columns, so that rounding favours none. */
    this.owed = new Float64Array(phases.labels.length);
  }

  /** @param {HTMLCanvasElement} canvas @param {{top: number, blocks: Block[]}[]} rows @param {number} from @param {number} to */
  paint(canvas, rows, from, to) {
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    // Rows that are partly scrolled out are painted whole, in a margin.
    const image = pen.createImageData(canvas.width, canvas.height + 2 * ROW_HEIGHT);
    [this.pixels, this.width] = [new Uint32Array(image.data.buffer), canvas.width];
    this.owed.forEach((_, phase) => (this.owed[phase] = (0.5 + phase * 0.618) % 1));
    for (const { top, blocks } of rows) {
      this.offset = (top + ROW_HEIGHT) * this.width;
      this.paintRow(blocks, from, to);
    }
    pen.putImageData(image, 0, -ROW_HEIGHT);
  }

  /** @param {Block[]} blocks @param {number} from @param {number} to */
  paintRow(blocks, from, to) {
    const perTick = this.width / (to - from);
    let column = 0;
    for (let index = firstReaching(blocks, from); index < blocks.length && blocks[index].start <= to; index++) {
      const block = blocks[index];
      const length = (block.end - block.start) * perTick;
      const left = Math.max(0, (block.start - from) * perTick);
      const right = Math.min(this.width, (block.end - from) * perTick);
      const first = Math.min(Math.floor(left), this.width - 1);
      const last = Math.max(first, Math.ceil(right) - 1);
      if (first !== column) this.stack(column, column + 1);
      if (first < last) {
        this.add(block, ((first + 1 - left) / length) * perTick);
        this.stack(first, first + 1);
        this.add(block, perTick / length);
        this.stack(first + 1, last);
      }
      this.add(block, length && ((right - Math.max(left, last)) / length) * perTick);
      column = last;
    }
    this.stack(column, column + 1);
  }

  /** @param {Block} block @param {number} scale the part of a column that each of its ticks fills */
  add({ phase, start, end, mix }, scale) {
    if (phase >= 0) this.addPhase(phase, (end - start) * scale);
    for (let at = 0; at < mix.length; at += 2) this.addPhase(mix[at], mix[at + 1] * scale);
  }

  /** @param {number} phase @param {number} part */
  addPhase(phase, part) {
    if (this.amounts[phase] < 0) this.present.push(phase);
    this.amounts[phase] = Math.max(0, this.amounts[phase]) + part * BAR_HEIGHT;
  }

  /** Paints what has been added into each of these columns, from the bottom. @param {number} first @param {number} after */
  stack(first, after) {
    const { pixels, width, present, amounts, owed, shades, marks } = this;
    if (!present.length) return;
    if (present.length > 1) present.sort((a, b) => a - b);
    const bottom = this.offset + BAR_HEIGHT * width;
    const isMarked = marks !== null && present.some((phase) => marks[phase]);
    // The lanes that share a row of self times can add up to more than it holds.
    const squeeze = Math.min(1, BAR_HEIGHT / present.reduce((sum, phase) => sum + amounts[phase], 0));
    for (let x = first; x < after; x++) {
      let filled = 0;
      for (let at = 0; at < present.length; at++) {
        const phase = present[at];
        let due = owed[phase] + amounts[phase] * squeeze;
        for (; due >= 1 && filled < BAR_HEIGHT; due--) pixels[bottom - ++filled * width + x] = shades[phase];
        owed[phase] = due;
      }
      pixels[bottom + x] = isMarked ? this.markedStrip : this.plainStrip;
      if (isMarked) pixels[bottom + width + x] = this.markedStrip;
    }
    present.forEach((phase) => (amounts[phase] = -1));
    present.length = 0;
  }
}
