// Histograms and series over the run, drawn by uPlot.
/* global uPlot, element, themed, colour, duration, count, counted, showTip, hideTip */
/* exported histogramChart, durationChart, counterChart, shortNumber */
'use strict';

/**
 * @typedef {[step: number, count: number, min: number, mean: number, max: number][]} Series
 * @typedef {{edges: number[], counts: number[]}} Histogram
 * @typedef {(value: number, step: number) => string} Label
 * @typedef {object} Chart
 * @property {string} caption
 * @property {uPlot.AlignedData} data
 * @property {Label} xLabel
 * @property {Label} yLabel
 * @property {(index: number) => string[]} describe
 * @property {Partial<uPlot.Options> & {series: uPlot.Series[]}} options
 */

const CHART_HEIGHT = 150;
/** So many charts are drawn at once, and the rest when they come into view. */
let eagerCharts = 16;

/** Whole numbers in full, and others to seven digits. @param {number | null} value */
function shortNumber(value) {
  if (value === null) return 'not finite';
  return Math.abs(value) >= 1e6 && Math.abs(value) < 1e15 ? count(Math.round(value)) : String(Number(value.toPrecision(7)));
}

/** @param {Label} label @param {Partial<uPlot.Axis>} more @returns {uPlot.Axis} */
function axis(label, more) {
  const lines = { stroke: () => themed('line'), width: 1 };
  return {
    stroke: () => themed('faint'),
    font: '11px system-ui, sans-serif',
    grid: lines,
    ticks: { ...lines, size: 4 },
    values: (_, marks, __, ___, step) => marks.map((mark) => (mark === null ? '' : label(mark, step))),
    ...more,
  };
}

/** Room for an axis's labels. @type {uPlot.Axis.Size} */
const widest = (_, labels) => Math.max(66, ...(labels ?? []).map((label) => 18 + 7 * label.length));

/** @param {Chart} chart */
function figure({ caption, data, xLabel, yLabel, describe, options }) {
  const made = element('figure', 'chart', element('figcaption', '', caption));
  const draw = () => {
    const axes = [axis(xLabel, { size: 26, space: 80, ...options.axes?.[0] }), axis(yLabel, { size: widest, ...options.axes?.[1] })];
    const cursor = { y: false, points: { show: false } };
    const size = () => ({ width: made.clientWidth, height: CHART_HEIGHT });
    const plot = new uPlot({ ...size(), legend: { show: false }, cursor, ...options, axes }, data, made);
    plot.over.addEventListener('mouseleave', hideTip);
    plot.over.addEventListener('mousemove', (event) => showTip(event, describe(plot.posToIdx(event.offsetX))));
    new ResizeObserver(() => plot.width === made.clientWidth || plot.setSize(size())).observe(made);
    addEventListener('theme', () => plot.redraw(false, true));
  };
  const watcher = new IntersectionObserver((changes) => {
    if (!changes.some(({ isIntersecting }) => isIntersecting)) return;
    watcher.disconnect();
    draw();
  }, { rootMargin: '400px' });
  if (eagerCharts-- > 0) queueMicrotask(draw);
  else watcher.observe(made);
  return made;
}

/** Bins are drawn equally wide, which makes the axis logarithmic.
 * @param {Histogram} histogram @param {number} tickNs @param {string} fill */
function histogramChart({ edges, counts }, tickNs, fill) {
  /** @param {number} bin */
  const edge = (bin) => duration(edges[bin] * tickNs);
  const paths = uPlot.paths.bars?.({ size: [0.9, 60] });
  const wholeNumbers = Array.from({ length: 40 }, (_, index) => [1, 2, 5][index % 3] * 10 ** Math.floor(index / 3));
  return figure({
    caption: 'Calls by duration, on a logarithmic scale',
    data: [counts.map((_, bin) => bin), counts],
    xLabel: (bin) => (bin in counts ? edge(bin) : ''),
    yLabel: count,
    describe: (bin) => [
      counted(counts[bin], 'call'),
      edges[bin + 1] - edges[bin] > 1 ? `from ${edge(bin)} to under ${edge(bin + 1)}` : `of ${edge(bin)}`,
    ],
    options: {
      cursor: { y: false, points: { show: false }, drag: { x: false } },
      scales: { x: { time: false, range: [-0.6, counts.length - 0.4] }, y: { range: [0, 1.05 * Math.max(...counts)] } },
      axes: [{ incrs: wholeNumbers, grid: { show: false } }, { incrs: wholeNumbers }],
      series: [{}, { paths, fill, width: 0, points: { show: false } }],
    },
  });
}

/** The middle of each step of the run. @param {Overview} overview */
function overTheRun({ span: [from, to], steps, tick_ns: tickNs }) {
  const length = Math.max(1, to - from);
  return Array.from({ length: steps }, (_, step) => (from + ((step + 0.5) * length) / steps) * tickNs);
}

/** One figure of a series for every step. @param {Series} series @param {number} steps @param {number} field */
function spread(series, steps, field, scale = 1) {
  const values = /** @type {(number | null)[]} */ (Array(steps).fill(null));
  series.forEach((step) => (values[step[0]] = step[field] === null ? null : step[field] * scale));
  return values;
}

/** The step with values that is nearest. @param {Series} series @param {number} step */
const nearest = (series, step) => series.reduce((a, b) => (Math.abs(b[0] - step) < Math.abs(a[0] - step) ? b : a));

/** @param {Series} series @param {Overview} overview @param {string} stroke */
function durationChart(series, overview, stroke) {
  const { steps, tick_ns: tickNs } = overview;
  const times = overTheRun(overview);
  const [mean, max, min] = [3, 4, 2].map((field) => spread(series, steps, field, tickNs));
  // One disturbed call would flatten the means, so the band may leave the chart.
  const top = Math.min(1.6 * Math.max(...mean.map(Number)), 1.05 * Math.max(...max.map(Number))) || tickNs;
  const edge = { width: 0, spanGaps: true, points: { show: false } };
  return figure({
    caption: 'Duration over the run: the mean, in a band from shortest to longest',
    data: [times, max, min, mean],
    xLabel: duration,
    yLabel: duration,
    describe(index) {
      const [step, calls, ...figures] = nearest(series, index);
      const [least, mean, most] = figures.map((ticks) => duration(ticks * tickNs));
      return [`${counted(calls, 'call')} near ${duration(times[step])}`, calls > 1 ? `mean ${mean}, from ${least} to ${most}` : mean];
    },
    options: {
      scales: { x: { time: false }, y: { range: [0, top] } },
      bands: [{ series: [1, 2], fill: 'rgb(128 140 160 / 18%)' }],
      series: [{}, edge, edge, { stroke, width: 2, spanGaps: true, points: { show: series.length < 40, size: 6, fill: stroke } }],
    },
  });
}

/** @param {[lane: string, series: Series][]} lanes @param {Overview} overview */
function counterChart(lanes, overview) {
  const times = overTheRun(overview);
  return figure({
    caption: 'The mean of the samples over the run, by lane',
    data: [times, ...lanes.map(([, series]) => spread(series, overview.steps, 3))],
    xLabel: duration,
    yLabel: shortNumber,
    describe: (index) => [
      `near ${duration(times[index])}`,
      ...lanes.map(([lane, series]) => `${lane}: ${shortNumber(nearest(series, index)[3])}`),
    ],
    options: {
      scales: { x: { time: false } },
      series: [{}, ...lanes.map(([, { length }], index) => (
        { stroke: colour(index), width: 2, spanGaps: true, points: { show: length < 10, size: 6, fill: colour(index) } }
      ))],
    },
  });
}
