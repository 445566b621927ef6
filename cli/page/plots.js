// The plots on the page of a comparison.
/* global element, shape, main, fineDuration, size, count, colour, swatch, showTip, hideTip */
/* exported intervalPlot, runsPlot, growthPlot */
'use strict';

/**
 * @typedef {{ratio: number | null, low: number | null, high: number | null, runs: [number[], number[]]}} Change
 * @typedef {{parameter: string, values: number[], is_timed: boolean, is_memory: boolean}} Axis
 */

const PLOT_WIDTH = 150;
const MAX_CURVES = 12;

/** @param {Element} target @param {string[]} lines */
function withTip(target, lines) {
  target.addEventListener('pointermove', (event) => showTip(/** @type {PointerEvent} */ (event), lines));
  target.addEventListener('pointerleave', hideTip);
  return target;
}

/** The ratio and its interval, over the band of the tolerance. `reach` is the logarithm at the plot's edge.
 * @param {Change} change @param {string} tone @param {number} tolerance @param {number} reach */
function intervalPlot({ ratio, low, high }, tone, tolerance, reach) {
  /** @param {number} value */
  const x = (value) => PLOT_WIDTH / 2 + (PLOT_WIDTH / 2 - 5) * Math.max(-1, Math.min(Math.log(value) / reach, 1));
  const left = x(Math.max(0, 1 - tolerance));
  const band = { x: left, width: x(1 + tolerance) - left, height: 24, fill: 'var(--line)' };
  const plot = shape('svg', { width: PLOT_WIDTH, height: 24, class: tone }, shape('rect', band));
  plot.append(shape('path', { d: `M${x(1)} 0v24`, stroke: 'var(--faint)' }));
  if (low && high) plot.append(shape('path', { d: `M${x(low)} 12H${x(high)}`, stroke: 'currentColor', 'stroke-width': 2 }));
  if (ratio) plot.append(shape('circle', { cx: x(ratio), cy: 12, r: 4, fill: 'currentColor' }));
  return plot;
}

/** A dot for each run, the earlier ones above. @param {string} name @param {Change} change @param {boolean} isMemory */
function runsPlot(name, { runs: sides }, isMemory) {
  const amount = isMemory ? size : fineDuration;
  const longest = Math.max(Number.MIN_VALUE, ...sides.flat());
  const dots = sides.flatMap((runs, side) => runs.map((ns, run) => {
    const fill = side ? 'var(--accent)' : 'var(--faint)';
    const dot = shape('circle', { cx: 4 + (PLOT_WIDTH - 8) * (ns / longest), cy: 7 + 10 * side, r: 3.5, fill, opacity: 0.6 });
    return withTip(dot, [name, `${side ? 'after' : 'before'}, run ${run + 1}: ${amount(ns)}`]);
  }));
  return shape('svg', { width: PLOT_WIDTH, height: 24 }, shape('path', { d: 'M4 0v24', stroke: 'var(--line)' }), ...dots);
}

/** The largest phases, and those that the forecast names, on logarithmic axes, where a power law is a straight line.
 * @param {Axis} axis @param {{name: string, totals: (number | null)[], is_foreseen: boolean}[]} phases */
function growthPlot({ parameter, values, is_timed: isTimed, is_memory: isMemory }, phases) {
  // It is drawn for the room that there is, since scaling it down would make its labels too small to read.
  const width = Math.max(280, Math.min(720, main.clientWidth));
  const [height, left, right, top, bottom] = [340, isTimed ? 64 : 110, 30, 12, 44];
  const curves = phases.filter((phase, rank) => rank < MAX_CURVES || phase.is_foreseen).map(({ name, totals }) => (
    { name, points: totals.flatMap((total, at) => (total ? [[values[at], total]] : [])) }
  ));
  const logs = curves.flatMap(({ points }) => points.map(([, total]) => Math.log10(total)));
  if (!logs.length) return element('p', '');
  const [low, high] = [Math.floor(Math.min(...logs)), Math.floor(Math.max(...logs)) + 1];
  /** @param {number} value */
  const x = (value) => left + ((width - left - right) * Math.log(value / values[0])) / Math.log(values[values.length - 1] / values[0]);
  /** @param {number} total */
  const y = (total) => top + ((height - top - bottom) * (high - Math.log10(total))) / (high - low);
  const measured = isMemory ? size : fineDuration;
  const amount = isTimed ? measured : count;
  /** @param {number} across @param {number} down @param {string} anchor @param {string} text */
  const label = (across, down, anchor, text) => (
    shape('text', { x: across, y: down, 'text-anchor': anchor, fill: 'var(--faint)', 'font-size': 12 }, text)
  );
  const shown = (/** @type {number} */ value) => (value < 1 ? String(value) : count(value));
  const labelled = values.reduce((/** @type {number[]} */ kept, value) => {
    const last = kept.at(-1);
    const hasRoom = last === undefined || x(value) - x(last) >= 4 * (shown(value).length + shown(last).length);
    return hasRoom ? [...kept, value] : kept;
  }, []);
  const decades = Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step));
  const plot = shape(
    'svg',
    { viewBox: `0 0 ${width} ${height}`, width, role: 'img', 'aria-label': `Growth with ${parameter}, on logarithmic axes` },
    ...decades.flatMap((total) => [
      shape('path', { d: `M${left} ${y(total)}H${width - right}`, stroke: 'var(--line)' }),
      label(left - 8, y(total) + 4, 'end', amount(total)),
    ]),
    ...values.map((value) => shape('path', { d: `M${x(value)} ${top}V${height - bottom}`, stroke: 'var(--line)' })),
    ...labelled.map((value) => label(x(value), height - bottom + 18, 'middle', shown(value))),
    label((left + width - right) / 2, height - 6, 'middle', `${parameter}; both axes are logarithmic`),
    ...curves.flatMap(({ name, points }, index) => [
      shape('polyline', { points: points.map(([value, total]) => `${x(value)},${y(total)}`).join(' '), fill: 'none', stroke: colour(index), 'stroke-width': 2 }),
      ...points.map(([value, total]) => withTip(
        shape('circle', { cx: x(value), cy: y(total), r: 4.5, fill: colour(index) }),
        [name, `${parameter} = ${value}: ${amount(total)}`],
      )),
    ]),
  );
  plot.style.maxWidth = '100%';
  const legend = curves.flatMap(({ name }, index) => [swatch(index), element('bdi', '', name), '\u2003']);
  return element('figure', 'growth', plot, element('figcaption', '', ...legend));
}
