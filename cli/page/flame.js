// The call tree as a flame graph, with callers above what they call.
/* global element, section, colour, duration, counted, percent, showTip, hideTip */
/* exported addFlameGraph */
'use strict';

/** @typedef {[phase: number, calls: number, total: number, self: number, children: FlameNode[]]} FlameNode */

const FLAME_ROW_HEIGHT = 22;
const THINNEST_FRAME = 0.001;

/** @param {FlameNode[]} roots @param {(phase: number) => string} nameOf */
function addFlameGraph(roots, nameOf) {
  const whole = roots.reduce((sum, [, , total]) => sum + total, 0);
  const graph = element('div', 'flame');

  /** @param {FlameNode[]} path from the root to the frame, which is `left` and `width` of the graph
   * @param {number} left @param {number} width */
  function addFrame(path, left, width) {
    const [phase, calls, total, self] = path[path.length - 1];
    const name = phase < 0 ? 'all' : nameOf(phase);
    const frame = element('button', '', name);
    const top = `${(path.length - 1) * FLAME_ROW_HEIGHT}px`;
    Object.assign(frame.style, { top, left: `${100 * left}%`, width: `${100 * width}%` });
    frame.style.background = phase < 0 ? '#c3c9d2' : colour(phase);
    frame.addEventListener('click', () => show(path));
    frame.addEventListener('pointerleave', hideTip);
    frame.addEventListener('pointermove', (event) => {
      const details = phase < 0 ? '' : `${duration(self)} self, ${counted(calls, 'call')}`;
      showTip(event, [name, `${duration(total)} total, ${percent(total, whole)} of all`, details]);
    });
    graph.append(frame);
  }

  /** Returns the number of rows. @param {FlameNode[]} path @param {number} left @param {number} scale @returns {number} */
  function addBelow(path, left, scale) {
    let rows = path.length;
    for (const child of path[path.length - 1][4]) {
      const width = child[2] * scale;
      if (width >= THINNEST_FRAME) {
        addFrame([...path, child], left, width);
        rows = Math.max(rows, addBelow([...path, child], left, scale));
      }
      left += width;
    }
    return rows;
  }

  /** Gives the path's last frame the whole width. @param {FlameNode[]} path */
  function show(path) {
    hideTip();
    graph.replaceChildren();
    path.forEach((_, depth) => addFrame(path.slice(0, depth + 1), 0, 1));
    graph.style.height = `${addBelow(path, 0, 1 / path[path.length - 1][2]) * FLAME_ROW_HEIGHT}px`;
  }

  show([[-1, 0, whole, 0, roots]]);
  section('flame', 'Flame graph', 'Width is total time over all lanes; click to zoom').append(graph);
}
