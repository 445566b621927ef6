// What is drawn over the timeline's colours: names, edges, the picked call and the axis.
/* global themed, duration, visible, shortened, firstReaching, BAR_HEIGHT, ROW_HEIGHT */
/* exported Captions */
'use strict';

const NAME_HEIGHT = 18;
const AXIS_HEIGHT = 24;
const LETTER_WIDTH = 6.8;
const INK_ON_COLOUR = '#14171c';

class Captions {
  ink = themed('ink');

  /**
   * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
   * @param {{from: number, to: number, tickNs: number, phases: Phases, picture: Picture}} shown
   */
  constructor(canvas, width, height, { from, to, tickNs, phases, picture }) {
    this.width = width;
    this.from = from;
    this.to = to;
    this.perPixel = (to - from) / width;
    this.tickNs = tickNs;
    this.phases = phases;
    this.marks = picture.marks;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(this.pen, { font: '12px system-ui, sans-serif', textBaseline: 'middle' });
  }

  /** Its left and right end in pixels, within the view. @param {{start: number, end: number}} block */
  endsOf({ start, end }) {
    const { from, to, perPixel } = this;
    return [(Math.max(start, from) - from) / perPixel, (Math.min(end, to) - from) / perPixel];
  }

  /** @param {[left: number, top: number, width: number, height: number]} area */
  shade(...area) {
    this.pen.fillStyle = 'rgb(128 128 128 / 22%)';
    this.pen.fillRect(...area);
  }

  /** @param {TimelineRow} row @param {number} top */
  drawRow({ lane, blocks, isFirst }, top) {
    const { pen, from, to } = this;
    if (lane.kept_from !== null && lane.kept_from < to) this.shade(this.endsOf({ start: lane.kept_from, end: to })[0], top, this.width, ROW_HEIGHT);
    if (isFirst) {
      const kind = lane.is_sliced ? ': self time of all calls that are shorter than a slice' : lane.kept_from === null ? '' : ': in the grey part, only the kept calls';
      pen.fillStyle = this.ink;
      pen.fillText(shortened(visible(lane.name) + kind, this.width / LETTER_WIDTH), 4, top - NAME_HEIGHT / 2 + 1);
    }
    for (let index = firstReaching(blocks, from); index < blocks.length && blocks[index].start <= to; index++) {
      const { phase, start, end } = blocks[index];
      if (phase >= 0 && end - start >= 4 * this.perPixel) this.drawCall(blocks[index], top, this.marks?.[phase] === false ? this.ink : INK_ON_COLOUR);
    }
  }

  /** @param {Block} call @param {number} top @param {string} ink */
  drawCall(call, top, ink) {
    const [{ pen }, [left, right]] = [this, this.endsOf(call)];
    pen.fillStyle = 'rgb(0 0 0 / 30%)';
    pen.fillRect(Math.floor(left), top, 1, BAR_HEIGHT);
    if (right - left < 30) return;
    pen.fillStyle = ink;
    pen.fillText(shortened(this.phases.labels[call.phase], (right - left - 8) / LETTER_WIDTH), left + 4, top + BAR_HEIGHT / 2 + 1, right - left - 6);
  }

  /** @param {Block} block @param {number} top */
  drawPicked(block, top) {
    const [{ pen }, [left, right]] = [this, this.endsOf(block)];
    if (right < left) return;
    if (block.phase >= 0) {
      pen.fillStyle = this.phases.colour(block.phase);
      pen.fillRect(left, top, right - left, BAR_HEIGHT);
      this.drawCall(block, top, INK_ON_COLOUR);
    }
    Object.assign(pen, { strokeStyle: this.ink, lineWidth: 2 });
    pen.strokeRect(left, top, Math.max(right - left, 1), BAR_HEIGHT);
  }

  drawAxis() {
    const { pen } = this;
    const [from, to, perPixel] = [this.from, this.to, this.perPixel].map((ticks) => ticks * this.tickNs);
    pen.fillStyle = themed('panel');
    pen.fillRect(0, 0, this.width, AXIS_HEIGHT);
    pen.fillStyle = themed('faint');
    const least = Math.max(1, Math.max(110, 9 * duration(to, 100 * perPixel).length) * perPixel);
    const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least))).find((step) => step >= least) ?? least;
    for (let mark = Math.ceil(from / step); mark * step <= to; mark++) {
      const x = Math.round((mark * step - from) / perPixel);
      pen.fillRect(x, AXIS_HEIGHT / 2, 1, AXIS_HEIGHT / 2);
      pen.fillText(duration(mark * step, step), x + 4, AXIS_HEIGHT / 2);
    }
  }
}
