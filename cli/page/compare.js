// The page of `ppamltracer compare`.
/* global pageData, element, header, section, sortableTable, duration, showTip, hideTip */
'use strict';

/**
 * @typedef {{total_ns: number, calls: number, runs_ns: number[]}} Measured
 * @typedef {object} Change
 * @property {string} name
 * @property {number | null} ratio
 * @property {number | null} low
 * @property {number | null} high
 * @property {string} verdict
 * @property {Measured | null} before
 * @property {Measured | null} after
 * @typedef {{change: Change, cells: string[]}} ChangeRow
 * @typedef {{facts: string, warnings: string[], notes: string[], headings: string[], tolerance: number, rows: ChangeRow[]}} Comparison
 */

const PLOT_WIDTH = 150;

/** @param {string} tag @param {Record<string, string | number>} attributes @param {...Element} children */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, String(value)));
  made.append(...children);
  return made;
}

/** The ratio and its interval, over the band of the tolerance. `reach` is the logarithm at the plot's edge.
 * @param {Change} change @param {number} tolerance @param {number} reach */
function intervalPlot({ ratio, low, high, verdict }, tolerance, reach) {
  /** @param {number} value */
  const x = (value) => PLOT_WIDTH / 2 + (PLOT_WIDTH / 2 - 5) * Math.max(-1, Math.min(Math.log(value) / reach, 1));
  const band = { x: x(1 - tolerance), width: x(1 + tolerance) - x(1 - tolerance), height: 24, fill: 'var(--line)' };
  const plot = shape('svg', { width: PLOT_WIDTH, height: 24, class: verdict }, shape('rect', band));
  plot.append(shape('path', { d: `M${x(1)} 0v24`, stroke: 'var(--faint)' }));
  if (low && high) plot.append(shape('path', { d: `M${x(low)} 12H${x(high)}`, stroke: 'currentColor', 'stroke-width': 2 }));
  if (ratio) plot.append(shape('circle', { cx: x(ratio), cy: 12, r: 4, fill: 'currentColor' }));
  return plot;
}

/** A dot for each run, the earlier ones above. @param {Change} change */
function runsPlot({ name, before, after }) {
  const sides = [before?.runs_ns ?? [], after?.runs_ns ?? []];
  const longest = Math.max(1, ...sides.flat());
  const dots = sides.flatMap((runs, side) => runs.map((ns, run) => {
    const fill = side ? 'var(--accent)' : 'var(--faint)';
    const dot = shape('circle', { cx: 4 + ((PLOT_WIDTH - 8) * ns) / longest, cy: 7 + 10 * side, r: 3.5, fill, opacity: 0.6 });
    dot.addEventListener('pointermove', (event) => showTip(event, [name, `${side ? 'after' : 'before'}, run ${run + 1}: ${duration(ns)}`]));
    dot.addEventListener('pointerleave', hideTip);
    return dot;
  }));
  return shape('svg', { width: PLOT_WIDTH, height: 24 }, shape('path', { d: 'M4 0v24', stroke: 'var(--line)' }), ...dots);
}

/** @param {Comparison} comparison */
function showComparison({ facts, warnings, notes, headings, tolerance, rows }) {
  const logs = rows.flatMap(({ change }) => [change.ratio, change.low, change.high]).map((value) => Math.abs(Math.log(value ?? 1)));
  const reach = Math.min(Math.max(0.1, 2 * tolerance, ...logs), Math.log(8));
  /** @type {((change: Change) => number | string)[]} */
  const orders = [
    (change) => change.name,
    (change) => change.before?.total_ns ?? -1,
    (change) => change.after?.total_ns ?? -1,
    (change) => change.ratio ?? 1,
    (change) => change.low ?? 1,
    (change) => (change.after?.calls ?? 0) - (change.before?.calls ?? 0),
    (change) => change.verdict,
  ];
  /** @type {Column<ChangeRow>[]} */
  const columns = headings.map((title, index) => ({
    title,
    isText: index === 0 || title === 'verdict',
    value: ({ change }) => orders[index](change),
    show: ({ change, cells }) => [element('bdi', title === 'verdict' ? change.verdict : '', cells[index])],
  }));
  columns.push(
    { title: 'interval', value: ({ change }) => change.ratio ?? 1, show: ({ change }) => [intervalPlot(change, tolerance, reach)] },
    { title: 'runs (after in blue)', value: ({ change }) => change.after?.total_ns ?? 0, show: ({ change }) => [runsPlot(change)] },
  );
  header('Before and after', facts, warnings);
  section('changes', 'Total time by phase', '').append(sortableTable(columns, rows), ...notes.map((note) => element('p', 'faint', note)));
}

showComparison(pageData());
