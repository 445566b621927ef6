// The lanes over time. Only the rows in view are drawn, and with a server, only those are fetched.
/* global element, section, themed, duration, counted, percent, showTip, hideTip, visible, view, addGestures,
   zoomButtons, unpackRow, firstReaching, ask, askAtOnce, Picture, ROW_HEIGHT, Captions, NAME_HEIGHT, AXIS_HEIGHT */
/* exported Timeline */
'use strict';

/**
 * @typedef {{name: string, rows: PackedRow[], kept_from: number | null, is_sliced: boolean}} Lane
 * @typedef {{start: number, end: number, lane: string, piece_start: number, row: number | null, note: string[]}} SlowCall
 * @typedef {{lane: Lane, index: number, top: number, isFirst: boolean, packed: PackedRow | null, blocks: Block[]}} TimelineRow
 * @typedef {{row: TimelineRow, block: Block}} Spot
 */

const MAX_TIMELINE_HEIGHT = 600;
const MIX_LINES = 6;
/** The printed timeline is in pieces of this size, so that it can go on over several pages. */
const [PRINT_WIDTH, PRINT_HEIGHT] = [1000, 600];

class Timeline {
  /** The colours, a pixel to a point; and above them the text and the outlines. */
  colours = element('canvas', 'colours');
  canvas = element('canvas', 'marks');
  stage = element('div', 'stage', this.colours, this.canvas);
  content = element('div', '', this.stage);
  frame = element('div', 'timeline frame scroller', this.content);
  caption = element('output', 'faint');
  details = element('p', 'details');
  printed = element('div', 'printed');
  /** @type {TimelineRow[]} */
  rows = [];
  /** The ends of a drag, in pixels. @type {[number, number] | null} */
  drag = null;
  from = 0;
  to = 1;
  isDrawDue = false;
  /** The last question that the server has answered, and whether another is under way. */
  answered = '';
  isAsking = false;
  /** The call that was picked last, as it was then. A later version of the trace may have it in a joined block.
   * @type {{call: string, block: Block} | undefined} */
  lastPicked;

  /** @param {ReportData} report @param {Phases} phases */
  constructor(report, phases) {
    this.report = report;
    this.phases = phases;
    this.picture = new Picture(phases, themed('ink'));
    const hint = 'Drag or Ctrl-scroll to zoom, Shift-scroll to pan, click for details';
    section('timeline', 'Timeline', hint, this.caption, ...zoomButtons(this, 'the timeline')).append(this.frame, this.printed, this.details);
    this.details.ariaLive = 'polite';
    this.frame.style.maxHeight = `${MAX_TIMELINE_HEIGHT + 2}px`;
    this.listen();
    this.load(report, phases);
    view.follow('timeline marks', ['find', 'phase'], () => this.recolour());
    view.follow('timeline', ['from', 'to', 'call'], () => this.followView());
    view.follow('timeline top', ['top'], () => (this.frame.scrollTop = Number(view.get('top'))));
    this.draw();
  }

  /** @param {ReportData} report @param {Phases} phases */
  load(report, phases) {
    const [earlier, earlierLabels, picked] = [this.rows, this.phases.labels, this.picked()];
    [this.report, this.phases, this.rows] = [report, phases, []];
    let top = AXIS_HEIGHT;
    for (const lane of report.overview.lanes) {
      top += NAME_HEIGHT;
      for (const [depth, packed] of lane.rows.entries()) {
        const index = this.rows.length;
        this.rows.push({ lane, index, top, isFirst: depth === 0, packed: report.version === null ? packed : null, blocks: [] });
        top += ROW_HEIGHT;
      }
    }
    // The last picture stays until the server has answered, as long as it still means the same.
    if (earlierLabels.every((label, phase) => label === phases.labels[phase])) {
      earlier.forEach(({ lane, index, blocks }) => this.rows[index]?.lane.name === lane.name && (this.rows[index].blocks = blocks));
    }
    if (picked) this.pickAgain(picked, earlier, earlierLabels);
    this.content.style.height = `${top + 4}px`;
    this.stage.style.height = `${Math.min(top + 4, MAX_TIMELINE_HEIGHT)}px`;
    this.recolour();
    this.followView();
  }

  /** Finds a picked call's row in a later version of the trace, where rows may have been added above it.
   * @param {Spot} spot @param {TimelineRow[]} earlier @param {string[]} earlierLabels */
  pickAgain({ row, block }, earlier, earlierLabels) {
    const namesakes = (/** @type {TimelineRow[]} */ rows) => rows.filter(({ lane }) => lane.name === row.lane.name);
    const successor = namesakes(this.rows)[namesakes(earlier).indexOf(row)];
    const call = successor ? [successor.index, block.start, block.end].join('_') : '';
    // The indexes of the phases change with their ranks.
    const renumbered = (/** @type {number} */ phase) => this.phases.indexes.get(earlierLabels[phase]) ?? -1;
    const mix = block.mix.map((value, at) => (at % 2 ? value : renumbered(value)));
    // An open call has grown, so it is looked for again.
    const isOver = !block.note.includes('unfinished');
    this.lastPicked = isOver ? { call, block: { ...block, phase: renumbered(block.phase), mix } } : undefined;
    view.set({ call });
  }

  recolour() {
    this.picture = new Picture(this.phases, themed('ink'));
    this.drawSoon();
  }

  get tickNs() {
    return this.report.overview.tick_ns;
  }

  get width() {
    return Math.max(1, this.stage.clientWidth);
  }

  get perPixel() {
    return (this.to - this.from) / this.width;
  }

  /** @param {TimelineRow} row */
  blocksOf(row) {
    if (row.packed) [row.blocks, row.packed] = [unpackRow(row.packed), null];
    return row.blocks;
  }

  /** The nearest stretch that the trace has, and whether that is all. @param {number} from @param {number} length */
  bounded(from, length) {
    const [first, end] = this.report.overview.span;
    const last = Math.max(end, first + 1);
    const shown = Math.min(Math.max(length, 5, last * 1e-12), last - first);
    const start = Math.min(Math.max(from, first), last - shown);
    return { from: start, to: start + shown, isAll: shown === last - first };
  }

  followView() {
    const [from, to] = [Number(view.get('from')) || 0, Number(view.get('to')) || Infinity].map((ns) => ns / this.tickNs);
    ({ from: this.from, to: this.to } = this.bounded(from, to - from || Infinity));
    const step = ((this.to - this.from) * this.tickNs) / 100;
    this.caption.value = `${duration(this.from * this.tickNs, step)} to ${duration(this.to * this.tickNs, step)}`;
    hideTip();
    this.drawSoon();
  }

  /** @param {number} start @param {number} length */
  show(start, length) {
    const { from, to, isAll } = this.bounded(start, length);
    const [fromNs, toNs] = [from, to].map((tick) => (isAll ? '' : String(Number((tick * this.tickNs).toFixed(2)))));
    view.set({ from: fromNs, to: toNs });
  }

  /** @param {number} factor @param {number} [x] the pixel that stays in place: else the picked call's, or the middle */
  zoom(factor, x) {
    const picked = this.picked()?.block;
    const middle = picked && (picked.start + picked.end) / 2;
    const usual = middle !== undefined && this.from < middle && middle < this.to ? middle : (this.from + this.to) / 2;
    const centre = x === undefined ? usual : this.from + x * this.perPixel;
    this.show(centre - (centre - this.from) / factor, (this.to - this.from) / factor);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.show(this.from + pixels * this.perPixel, this.to - this.from);
  }

  reset() {
    this.show(0, Infinity);
  }

  /** The block that the address names. A slow call may lie within a joined block. @returns {Spot | undefined} */
  picked() {
    const [index, start, end] = view.get('call').split('_').map(parseFloat);
    const [row, phase] = [this.rows[index], this.phases.chosen];
    if (!row) return undefined;
    const slow = this.report.overview.slowest[phase]?.find((it) => it.row === index && it.piece_start === start && it.end === end);
    if (slow) return { row, block: { start, end, phase, calls: 1, mix: [], note: slow.note } };
    if (this.lastPicked?.call === view.get('call')) return { row, block: this.lastPicked.block };
    const [blocks, first] = [this.blocksOf(row), firstReaching(row.blocks, end)];
    const block = blocks.slice(first, first + 100).find((it) => it.start === start && (it.end === end || it.phase >= 0));
    return block && { row, block };
  }

  /** @param {Spot | undefined} spot */
  pick(spot) {
    view.set({ call: spot ? [spot.row.index, spot.block.start, spot.block.end].join('_') : '' });
    if (!spot) return;
    const { frame } = this;
    const [highest, lowest] = [spot.row.top - NAME_HEIGHT - AXIS_HEIGHT, spot.row.top + ROW_HEIGHT + 4 - frame.clientHeight];
    frame.scrollTop = Math.max(Math.min(frame.scrollTop, highest), lowest);
  }

  /** @param {SlowCall} call */
  goTo({ row, start, piece_start: pieceStart, end }) {
    const length = Math.max(end - start, 2);
    this.show(start - length, 3 * length);
    this.pick(row === null ? undefined : { row: this.rows[row], block: { start: pieceStart, end, phase: -1, calls: 1, mix: [], note: [] } });
    this.frame.parentElement?.scrollIntoView({ block: 'nearest' });
    // In a low window the timeline does not fit whole, and it is the call's own row that must show.
    if (row !== null) {
      const top = this.frame.getBoundingClientRect().top + this.rows[row].top - this.frame.scrollTop;
      const highest = (document.getElementById('toolbar')?.offsetHeight ?? 0) + NAME_HEIGHT;
      scrollBy(0, top - Math.min(Math.max(top, highest), innerHeight - 2 * ROW_HEIGHT));
    }
    this.stage.focus({ preventScroll: true });
  }

  /** @param {TimelineRow} row @param {number} tick @param {number} reach */
  blockNear(row, tick, reach) {
    const [blocks, next] = [this.blocksOf(row), firstReaching(row.blocks, tick)];
    /** @param {Block} block */
    const distance = (block) => Math.max(block.start - tick, tick - block.end, 0);
    return [blocks[next], blocks[next - 1]].filter((it) => it && distance(it) <= reach).sort((a, b) => distance(a) - distance(b))[0];
  }

  /** @param {MouseEvent} event @param {number} reach in pixels @returns {Spot | undefined} */
  spotAt({ clientX, clientY }, reach) {
    const { left, top } = this.stage.getBoundingClientRect();
    const [y, tick, picked] = [clientY - top + this.frame.scrollTop, this.from + (clientX - left) * this.perPixel, this.picked()];
    const row = this.rows.find((it) => it.top <= y && y < it.top + ROW_HEIGHT && clientY - top >= AXIS_HEIGHT);
    if (!row) return undefined;
    if (picked?.row === row && picked.block.start <= tick && tick <= picked.block.end) return picked;
    const block = this.blockNear(row, tick, reach * this.perPixel);
    return block && { row, block };
  }

  /** @param {MouseEvent} event */
  tap(event) {
    this.stage.focus({ preventScroll: true });
    this.choose(this.spotAt(event, 6));
  }

  /** @param {Spot | undefined} spot */
  choose(spot) {
    this.pick(spot);
    if (spot && spot.block.phase >= 0) this.phases.choose(spot.block.phase);
  }

  /** @param {number} across @param {number} down */
  step(across, down) {
    const picked = this.picked();
    const row = picked ? this.rows[picked.row.index + down] : this.shownRows()[0];
    if (!row) return;
    let block = this.blockNear(row, picked ? (picked.block.start + picked.block.end) / 2 : this.from, Infinity);
    if (picked && across) {
      // Blocks that share a pixel are passed over; zooming in parts them.
      const { start, end } = picked.block;
      let index = firstReaching(row.blocks, across > 0 ? end : start);
      const isNew = (/** @type {Block} */ it) => (
        across > 0 ? it.start >= Math.max(end, start + this.perPixel) : it.end <= Math.min(start, end - this.perPixel)
      );
      index = Math.min(index, row.blocks.length - 1);
      while (row.blocks[index] && !isNew(row.blocks[index])) index += across;
      block = row.blocks[index];
      if (!block) return this.pan((across * this.width) / 2);
    }
    if (!block) return void (this.frame.scrollTop += down * ROW_HEIGHT);
    if (block.start >= this.to || block.end <= this.from) this.show(block.start - (this.to - this.from) / 2, this.to - this.from);
    this.pick({ row, block });
  }

  listen() {
    const { stage, frame } = this;
    addGestures(stage, this, 'Timeline; Enter chooses the phase of a call');
    new ResizeObserver(() => this.draw()).observe(stage);
    addEventListener('theme', () => {
      this.recolour();
      this.draw();
    });
    addEventListener('afterprint', () => this.printed.replaceChildren());
    frame.addEventListener('scroll', () => {
      view.set({ top: frame.scrollTop ? String(frame.scrollTop) : '' });
      this.drawSoon();
    });
    stage.addEventListener('keydown', ({ key }) => key === 'Enter' && this.choose(this.picked()));
    stage.addEventListener('pointerleave', hideTip);
    stage.addEventListener('pointercancel', () => (this.drag = null));
    stage.addEventListener('pointerdown', (event) => {
      this.drag = event.button === 0 && event.pointerType !== 'touch' ? [event.offsetX, event.offsetX] : null;
      if (this.drag) stage.setPointerCapture(event.pointerId);
    });
    stage.addEventListener('pointermove', (event) => {
      const spot = this.drag || event.pointerType === 'touch' ? undefined : this.spotAt(event, 2);
      if (spot) showTip(event, this.describe(spot));
      else hideTip();
      if (!this.drag) return;
      this.drag[1] = event.offsetX;
      this.drawSoon();
    });
    stage.addEventListener('pointerup', (event) => {
      if (!this.drag) return;
      const [left, right] = this.drag.sort((a, b) => a - b);
      this.drag = null;
      if (right - left > 3) this.show(this.from + left * this.perPixel, (right - left) * this.perPixel);
      else this.tap(event);
      this.drawSoon();
    });
  }

  /** @param {Spot} spot */
  describe({ row: { lane }, block: { start, end, phase, calls, mix, note } }) {
    const { tickNs, phases: { labels } } = this;
    const length = duration((end - start) * tickNs);
    const place = `${visible(lane.name)}, at ${duration(start * tickNs, Math.max(1, this.perPixel) * tickNs)}`;
    if (phase >= 0) return [labels[phase], length, ...note, place];
    const parts = mix.flatMap((value, at) => (at % 2 ? [] : [{ phase: value, ticks: mix[at + 1] }])).sort((a, b) => b.ticks - a.ticks);
    /** @param {typeof parts} some */
    const sumOf = (some) => some.reduce((sum, { ticks }) => sum + ticks, 0);
    // A slice has the calls of all its stream's lanes, so they can add up to more than its length.
    const whole = Math.max(end - start, sumOf(parts));
    /** @param {typeof parts} some */
    const share = (some) => percent(sumOf(some), whole);
    const sliced = whole > end - start ? `The ${duration(whole * tickNs)} of self time` : 'Self time';
    const named = parts.filter((it, rank) => rank < MIX_LINES || it.phase === this.phases.chosen);
    const rest = parts.filter((it) => !named.includes(it));
    return [
      lane.is_sliced ? `${sliced} in a slice of ${length}` : `${counted(calls, 'call')} in ${length}, joined`,
      ...named.map((it) => `${labels[it.phase]} ${share([it])}`),
      rest.length ? `${counted(rest.length, 'other phase')} ${share(rest)}` : '',
      place,
    ].filter(Boolean);
  }

  shownRows() {
    const { scrollTop } = this.frame;
    return this.rows.filter(({ top }) => top + ROW_HEIGHT > scrollTop + AXIS_HEIGHT && top < scrollTop + this.stage.clientHeight);
  }

  /** Keeps one question under way, until the last answer is for what is in view. @param {TimelineRow[]} rows */
  async fetchRows(rows) {
    const { version } = this.report;
    if (version === null || !rows.length) return;
    const question = ['rows', version, rows[0].index, rows[0].index + rows.length, Math.floor(this.from), Math.ceil(this.to), this.width];
    const isAnswered = question.join() === this.answered;
    this.stage.ariaBusy = String(!isAnswered);
    if (isAnswered || this.isAsking) return;
    this.isAsking = true;
    /** @type {PackedRow[] | null} */
    const answer = await ask(...question);
    [this.isAsking, this.answered] = [false, question.join()];
    if (answer && version === this.report.version) this.rows.forEach((row) => (row.packed = answer[row.index - rows[0].index] ?? [[], []]));
    this.drawSoon();
  }

  drawSoon() {
    if (this.report.version !== null) this.stage.ariaBusy = 'true';
    if (!this.isDrawDue) requestAnimationFrame(() => this.isDrawDue && this.draw());
    this.isDrawDue = true;
  }

  /** @param {HTMLCanvasElement[]} canvases @param {number[]} size @param {TimelineRow[]} rows @param {number} scrolled */
  paint([colours, marks], [width, height], rows, scrolled) {
    if (colours.width !== width || colours.height !== height) [colours.width, colours.height] = [width, height];
    this.picture.paint(colours, rows.map((row) => ({ top: row.top - scrolled, blocks: this.blocksOf(row) })), this.from, this.to);
    const captions = new Captions(marks, width, height, this);
    rows.forEach((row) => captions.drawRow(row, row.top - scrolled));
    return captions;
  }

  /** Paper cannot scroll, so it gets every row, in pictures that each have the axis. */
  drawForPrint() {
    const { version } = this.report;
    if (version !== null && this.rows.length) {
      const answer = askAtOnce('rows', version, 0, this.rows.length, Math.floor(this.from), Math.ceil(this.to), PRINT_WIDTH);
      this.rows.forEach((row) => (row.packed = answer?.[row.index] ?? row.packed));
    }
    this.printed.replaceChildren();
    for (let first = 0; first < this.rows.length;) {
      const scrolled = this.rows[first].top - NAME_HEIGHT - AXIS_HEIGHT;
      const rows = this.rows.slice(first).filter(({ top }) => top + ROW_HEIGHT <= scrolled + PRINT_HEIGHT);
      const size = [PRINT_WIDTH, rows[rows.length - 1].top + ROW_HEIGHT + 4 - scrolled];
      const [colours, marks] = [element('canvas', ''), element('canvas', '')];
      const captions = this.paint([colours, marks], size, rows, scrolled);
      captions.drawAxis();
      captions.pen.globalCompositeOperation = 'destination-over';
      captions.pen.drawImage(colours, 0, 0);
      this.printed.append(marks);
      first += rows.length;
    }
  }

  draw() {
    const { canvas, colours, width } = this;
    const [height, scrolled, rows] = [this.stage.clientHeight, Math.round(this.frame.scrollTop), this.shownRows()];
    this.isDrawDue = false;
    if (!height) {
      this.stage.ariaBusy = 'false';
      return;
    }
    this.fetchRows(rows);
    const captions = this.paint([colours, canvas], [width, height], rows, scrolled);
    const picked = this.picked();
    const told = picked ? this.describe(picked).join(' · ') : '';
    if (this.details.textContent !== told) this.details.textContent = told;
    if (picked) captions.drawPicked(picked.block, picked.row.top - scrolled);
    captions.drawAxis();
    if (this.drag) captions.shade(this.drag[0], 0, this.drag[1] - this.drag[0], height);
  }
}
