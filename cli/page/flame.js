// The call tree as a flame graph, with callers above what they call.
/* global element, section, button, duration, counted, percent, showTip, hideTip, shortened, view */
/* exported addFlameGraph, hasUnknownCaller */
'use strict';

/**
 * @typedef {[phase: number, calls: number, total: number, self: number, children: FlameNode[], isCallerUnknown?: true]} FlameNode
 * @typedef {{path: FlameNode[], left: number, width: number, button: HTMLButtonElement}} Frame
 */

const FLAME_ROW_HEIGHT = 22;
const THINNEST_FRAME = 0.001;

/** @template T @param {T[]} items */
const lastOf = (items) => items[items.length - 1];

/** @param {FlameNode} node */
const hasUnknownCaller = (node) => node[5] === true;

class FlameGraph {
  graph = element('div', 'flame');
  details = element('p', 'details');
  /** @type {Frame[]} */
  frames = [];

  /** @param {FlameNode[]} roots @param {Phases} phases */
  constructor(roots, phases) {
    this.phases = phases;
    /** @type {FlameNode} */
    this.root = [-1, 0, roots.reduce((sum, [, , total]) => sum + total, 0), 0, roots];
    this.details.ariaLive = 'polite';
    this.graph.addEventListener('keydown', (event) => this.onKey(event));
    new ResizeObserver(() => this.label()).observe(this.graph);
  }

  /** @param {FlameNode[]} path */
  describe(path) {
    const [phase, calls, total, self] = lastOf(path);
    const own = phase < 0 ? [] : [`${this.phases.selfTime(phase, self)} self, ${counted(calls, 'call')}`];
    const label = (this.phases.labels[phase] ?? 'all') + (hasUnknownCaller(lastOf(path)) ? ' (caller unknown)' : '');
    // Calls that may lie within others would count twice in the whole.
    const isWholeKnown = !this.root[4].some(hasUnknownCaller);
    const time = `${phase < 0 && !isWholeKnown ? '<' : ''}${duration(total)} total`;
    return [label, isWholeKnown ? `${time}, ${percent(total, this.root[2])} of all` : time, ...own];
  }

  /** The frames from the root to the one that the address names, as far as there are any. */
  zoomedPath() {
    const path = [this.root];
    for (const label of view.get('frame').split('\n')) {
      const child = lastOf(path)[4].find(([phase]) => this.phases.labels[phase] === label);
      if (!child) break;
      path.push(child);
    }
    return path;
  }

  /** @param {FlameNode[]} path */
  zoomTo(path) {
    view.set({ frame: path.slice(1).map(([phase]) => this.phases.labels[phase]).join('\n') });
  }

  /** @param {FlameNode[]} path from the root to the frame, which is `left` and `width` of the graph
   * @param {number} left @param {number} width */
  addFrame(path, left, width) {
    const [phase] = lastOf(path);
    const frame = button('', () => {
      this.details.textContent = this.describe(path).join(' · ');
      this.phases.choose(phase);
      this.zoomTo(path);
    });
    const top = `${(path.length - 1) * FLAME_ROW_HEIGHT}px`;
    Object.assign(frame.style, { top, left: `${100 * left}%`, width: `${100 * width}%` });
    frame.style.setProperty('--fill', phase < 0 ? '#c3c9d2' : this.phases.colour(phase));
    Object.assign(frame, { tabIndex: path.length > 1 ? -1 : 0, ariaLabel: this.describe(path)[0] });
    frame.addEventListener('pointerleave', hideTip);
    frame.addEventListener('pointermove', (event) => showTip(event, this.describe(path)));
    frame.addEventListener('focus', () => (this.details.textContent = this.describe(path).join(' · ')));
    this.frames.push({ path, left, width, button: frame });
  }

  /** @param {FlameNode[]} path @param {number} left @param {number} scale */
  addBelow(path, left, scale) {
    for (const child of lastOf(path)[4]) {
      const width = child[2] * scale;
      if (width >= THINNEST_FRAME) {
        this.addFrame([...path, child], left, width);
        this.addBelow([...path, child], left, scale);
      }
      left += width;
    }
  }

  /** Gives the zoomed frame the whole width, and the focus if the graph had it. */
  draw() {
    const [path, hadFocus] = [this.zoomedPath(), this.graph.contains(document.activeElement)];
    hideTip();
    this.frames = [];
    path.forEach((_, depth) => this.addFrame(path.slice(0, depth + 1), 0, 1));
    this.addBelow(path, 0, 1 / lastOf(path)[2]);
    this.graph.replaceChildren(...this.frames.map((frame) => frame.button));
    this.graph.style.height = `${this.frames.reduce((rows, frame) => Math.max(rows, frame.path.length), 0) * FLAME_ROW_HEIGHT}px`;
    this.label();
    this.mark();
    if (hadFocus) this.frames[path.length - 1].button.focus({ preventScroll: true });
  }

  label() {
    const letters = this.graph.clientWidth / 7;
    this.frames.forEach(({ button, width }) => (button.textContent = shortened(button.ariaLabel ?? '', width * letters - 1)));
  }

  mark() {
    const marks = this.phases.marks();
    this.frames.forEach(({ path, button }) => button.classList.toggle('faded', marks?.[lastOf(path)[0]] === false));
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const here = this.frames.find((frame) => frame.button === event.target);
    if (!here || event.ctrlKey || event.metaKey || event.altKey) return;
    const { path } = here;
    const level = this.frames.filter((frame) => frame.path.length === path.length);
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => level[level.indexOf(here) - 1]?.button.focus(),
      ArrowRight: () => level[level.indexOf(here) + 1]?.button.focus(),
      ArrowUp: () => this.frames.find((frame) => lastOf(frame.path) === path[path.length - 2])?.button.focus(),
      ArrowDown: () => this.frames.find((frame) => frame.path[path.length - 1] === lastOf(path) && frame !== here)?.button.focus(),
      '+': () => this.zoomTo(path),
      '-': () => this.zoomTo(this.zoomedPath().slice(0, -1)),
      0: () => this.zoomTo([]),
    };
    actions[event.key]?.();
    if (event.key in actions) event.preventDefault();
  }
}

/** @param {FlameNode[]} roots @param {Phases} phases */
function addFlameGraph(roots, phases) {
  const flame = new FlameGraph(roots, phases);
  const all = button('All', () => flame.zoomTo([]), 'All of the flame graph');
  section('flame', 'Flame graph', 'Width is total time over all lanes; click to zoom', all).append(flame.graph, flame.details);
  view.follow('flame', ['frame'], () => flame.draw());
  view.follow('flame marks', ['find', 'phase'], () => flame.mark());
}
