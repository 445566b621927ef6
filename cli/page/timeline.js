// The lanes over time, on a canvas that draws only what is in view.
/* global element, button, section, colour, themed, duration, counted, percent, showTip, hideTip */
/* exported addTimeline */
'use strict';

/**
 * @typedef {[gap: number, length: number, phase: number, callsOrNote?: number | string, busy?: number, mixed?: number]} PackedBlock
 * @typedef {{start: number, end: number, phase: number, calls: number, busy: number, isMixed: boolean, note: string}} Block
 * @typedef {{lane: string, top: number, isFirst: boolean, blocks: Block[]}} TimelineRow
 */

const ROW_HEIGHT = 17;
const LANE_GAP = 7;
const AXIS_HEIGHT = 24;
const MAX_TIMELINE_HEIGHT = 520;

/** @param {PackedBlock[]} packed @param {number} tickNs @returns {Block[]} */
function unpackBlocks(packed, tickNs) {
  let tick = 0;
  return packed.map(([gap, length, phase, more, busy = length, mixed]) => {
    const [start, end] = [(tick += gap) * tickNs, (tick += length) * tickNs];
    const [calls, note] = typeof more === 'number' ? [more, ''] : [1, more ?? ''];
    return { start, end, phase, calls, busy: busy * tickNs, isMixed: Boolean(mixed), note };
  });
}

/** The index of the first block that ends at or after a time. @param {Block[]} blocks @param {number} ns */
function firstReaching(blocks, ns) {
  let [low, high] = [0, blocks.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (blocks[middle].end < ns) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Timeline {
  canvas = element('canvas', '');
  frame = element('div', 'timeline frame scroller');
  caption = element('output', 'faint');
  /** @type {TimelineRow[]} */
  rows = [];
  /** The ends of a drag, in pixels. @type {[number, number] | null} */
  drag = null;

  /** @param {Overview} overview @param {(phase: number) => string} nameOf */
  constructor({ lanes, span, tick_ns: tickNs }, nameOf) {
    this.nameOf = nameOf;
    this.tickNs = tickNs;
    this.from = this.first = span[0] * tickNs;
    this.to = this.last = Math.max(span[1], span[0] + 1) * tickNs;
    let top = AXIS_HEIGHT;
    for (const { name, rows } of lanes) {
      top += LANE_GAP;
      for (const [depth, packed] of rows.entries()) {
        this.rows.push({ lane: name, top, isFirst: depth === 0, blocks: unpackBlocks(packed, tickNs) });
        top += ROW_HEIGHT;
      }
    }
    this.gutter = Math.min(170, 22 + 7 * Math.max(...lanes.map(({ name }) => name.length)));
    const content = element('div', '', this.canvas);
    content.style.height = `${top + LANE_GAP}px`;
    this.canvas.style.height = `${Math.min(top + LANE_GAP, MAX_TIMELINE_HEIGHT)}px`;
    this.frame.style.maxHeight = `${MAX_TIMELINE_HEIGHT + 2}px`;
    this.frame.append(content);
    Object.assign(this.canvas, { tabIndex: 0, role: 'img', ariaLabel: 'Timeline; + and - zoom, and the arrows pan' });
    this.listen();
  }

  get nsPerPixel() {
    return (this.to - this.from) / Math.max(1, this.canvas.clientWidth - this.gutter);
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + Math.max(0, x - this.gutter) * this.nsPerPixel;
  }

  /** @param {number} from @param {number} length */
  show(from, length) {
    const shown = Math.min(Math.max(length, 5 * this.tickNs, this.last * 1e-12), this.last - this.first);
    this.from = Math.min(Math.max(from, this.first), this.last - shown);
    this.to = this.from + shown;
    hideTip();
    this.draw();
  }

  /** @param {number} factor @param {number} centre the time that stays in place */
  zoom(factor, centre = (this.from + this.to) / 2) {
    this.show(centre - (centre - this.from) / factor, (this.to - this.from) / factor);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.show(this.from + pixels * this.nsPerPixel, this.to - this.from);
  }

  reset() {
    this.show(this.first, Infinity);
  }

  listen() {
    const { canvas } = this;
    new ResizeObserver(() => this.draw()).observe(canvas);
    addEventListener('theme', () => this.draw());
    this.frame.addEventListener('scroll', () => this.draw());
    canvas.addEventListener('dblclick', () => this.reset());
    canvas.addEventListener('pointerleave', hideTip);
    canvas.addEventListener('pointercancel', () => (this.drag = null));
    canvas.addEventListener('pointerdown', (event) => {
      this.drag = event.button === 0 ? [event.offsetX, event.offsetX] : null;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener('pointermove', (event) => {
      if (!this.drag) return this.hover(event);
      this.drag[1] = event.offsetX;
      this.draw();
    });
    canvas.addEventListener('pointerup', () => {
      const [left, right] = this.drag?.sort((a, b) => a - b) ?? [0, 0];
      this.drag = null;
      if (right - left > 3) this.show(this.timeAt(left), this.timeAt(right) - this.timeAt(left));
      else this.draw();
    });
    // A plain turn of the wheel is left to scroll the page. A pinch arrives with the control key.
    canvas.addEventListener('wheel', (event) => {
      const { deltaX, deltaY } = event;
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(-Math.max(-50, Math.min(deltaY, 50)) / 100), this.timeAt(event.offsetX));
      else if (event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) this.pan(deltaX || deltaY);
      else return;
      event.preventDefault();
    }, { passive: false });
    canvas.addEventListener('keydown', ({ key }) => {
      if (key === '+' || key === '=' || key === '-') this.zoom(key === '-' ? 0.5 : 2);
      if (key === 'ArrowLeft' || key === 'ArrowRight') this.pan(key === 'ArrowLeft' ? -120 : 120);
    });
  }

  /** @param {PointerEvent} event */
  hover(event) {
    const [y, ns, reach] = [event.offsetY + this.frame.scrollTop, this.timeAt(event.offsetX), 2 * this.nsPerPixel];
    const row = this.rows.find(({ top }) => top <= y && y < top + ROW_HEIGHT);
    if (!row || event.offsetY < AXIS_HEIGHT) return hideTip();
    if (event.offsetX < this.gutter) return showTip(event, [row.lane]);
    const next = firstReaching(row.blocks, ns);
    const near = [row.blocks[next], row.blocks[next - 1]];
    const block = near.find((block) => block && block.start - reach <= ns && ns <= block.end + reach);
    if (!block) return hideTip();
    const { start, end, phase, calls, busy, isMixed, note } = block;
    const length = duration(end - start);
    showTip(event, [
      this.nameOf(phase) + (isMixed ? ' and others' : ''),
      calls === 1 ? length : `${counted(calls, 'call')} in ${length}, busy ${percent(busy, end - start)}`,
      note,
      `${row.lane}, at ${duration(start, Math.max(this.tickNs, this.nsPerPixel))}`,
    ]);
  }

  draw() {
    const { canvas, gutter } = this;
    const [width, height, scrolled] = [canvas.clientWidth, canvas.clientHeight, this.frame.scrollTop];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: '12px system-ui, sans-serif', textBaseline: 'middle' });
    const [ink, line] = [themed('ink'), themed('line')];
    for (const row of this.rows) {
      const top = row.top - scrolled;
      if (top < 0 || top > height) continue;
      this.drawRow(pen, row.blocks, top);
      if (!row.isFirst) continue;
      pen.fillStyle = line;
      pen.fillRect(0, top - 4, width, 1);
      pen.fillStyle = ink;
      pen.fillText(fitted(pen, row.lane, gutter - 12), 8, top + ROW_HEIGHT / 2);
    }
    this.drawAxis(pen, width);
    pen.fillStyle = 'rgb(128 128 128 / 30%)';
    if (this.drag) pen.fillRect(this.drag[0], 0, this.drag[1] - this.drag[0], height);
    const step = (this.to - this.from) / 100;
    this.caption.value = `${duration(this.from, step)} to ${duration(this.to, step)}`;
  }

  /** Blocks narrower than a pixel share it, with an opacity for their time.
   * @param {CanvasRenderingContext2D} pen @param {Block[]} blocks @param {number} top */
  drawRow(pen, blocks, top) {
    const { from, to, gutter, nsPerPixel } = this;
    /** @param {number} x @param {number} width @param {number} phase @param {number} cover */
    const fill = (x, width, phase, cover) => {
      Object.assign(pen, { fillStyle: colour(phase), globalAlpha: Math.min(1, 0.3 + 0.7 * cover) });
      pen.fillRect(gutter + x, top, width, ROW_HEIGHT - 1);
      pen.globalAlpha = 1;
    };
    let pixel = { x: -1, busy: 0, most: -1, phase: 0 };
    const fillPixel = () => pixel.x >= 0 && fill(pixel.x, 1, pixel.phase, pixel.busy / nsPerPixel);
    for (let index = firstReaching(blocks, from); index < blocks.length && blocks[index].start <= to; index++) {
      const { start, end, phase, busy, calls } = blocks[index];
      const [x, right] = [(Math.max(start, from) - from) / nsPerPixel, (Math.min(end, to) - from) / nsPerPixel];
      if (end - start < nsPerPixel) {
        if (Math.floor(x) !== pixel.x) {
          fillPixel();
          pixel = { x: Math.floor(x), busy: 0, most: -1, phase };
        }
        pixel.busy += busy;
        if (busy > pixel.most) Object.assign(pixel, { most: busy, phase });
        continue;
      }
      fill(x, right - x - (right - x > 4 ? 1 : 0), phase, busy / (end - start));
      if (right - x < 30) continue;
      pen.fillStyle = '#14171c';
      const label = this.nameOf(phase) + (calls > 1 ? ` ×${calls}` : '');
      pen.fillText(fitted(pen, label, right - x - 8), gutter + x + 4, top + ROW_HEIGHT / 2);
    }
    fillPixel();
  }

  /** @param {CanvasRenderingContext2D} pen @param {number} width */
  drawAxis(pen, width) {
    pen.fillStyle = themed('panel');
    pen.fillRect(0, 0, width, AXIS_HEIGHT);
    pen.fillStyle = themed('faint');
    const least = Math.max(1, Math.max(110, 9 * duration(this.to, 100 * this.nsPerPixel).length) * this.nsPerPixel);
    const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least))).find((step) => step >= least) ?? least;
    for (let mark = Math.ceil(this.from / step); mark * step <= this.to; mark++) {
      const x = Math.round(this.gutter + (mark * step - this.from) / this.nsPerPixel);
      pen.fillRect(x, AXIS_HEIGHT / 2, 1, AXIS_HEIGHT / 2);
      pen.fillText(duration(mark * step, step), x + 4, AXIS_HEIGHT / 2);
    }
  }
}

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} width */
function fitted(pen, text, width) {
  const letters = [...text];
  const room = Math.floor((letters.length * width) / pen.measureText(text).width);
  // The middle goes, since long names tend to differ at their ends.
  const half = Math.max(0, (room - 2) >> 1);
  return room >= letters.length ? text : [...letters.slice(0, half), '…', ...letters.slice(letters.length - half)].join('');
}

/** @param {Overview} overview @param {(phase: number) => string} nameOf */
function addTimeline(overview, nameOf) {
  const timeline = new Timeline(overview, nameOf);
  section(
    'timeline',
    'Timeline',
    'Drag or Ctrl-scroll to zoom, Shift-scroll to pan',
    timeline.caption,
    button('+', () => timeline.zoom(2), 'Zoom in'),
    button('−', () => timeline.zoom(0.5), 'Zoom out'),
    button('All', () => timeline.reset()),
  ).append(timeline.frame);
  timeline.draw();
}
