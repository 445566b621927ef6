// Histograms and series over the run, drawn by uPlot.
/* global uPlot, element, themed, colour, duration, fineDuration, count, counted, showTip, hideTip, visible, addGestures, zoomButtons */
/* exported figure, histogramChart, durationChart, counterChart, shortNumber, drawEveryChart, keepingCharts */
'use strict';

/**
 * @typedef {[step: number, count: number, min: number, mean: number, max: number][]} Series
 * @typedef {{edges: number[], counts: number[]}} Histogram
 * @typedef {{histogram: Histogram, series: Series, step_bits: number}} PhaseCharts
 * @typedef {(value: number, step: number) => string} Label
 * @typedef {object} Chart
 * @property {string} subject tells it from the other charts of its section, in every version of the report
 * @property {string} caption
 * @property {uPlot.AlignedData} data
 * @property {Label} xLabel
 * @property {Label} yLabel
 * @property {number[]} points the indexes that have something to tell
 * @property {(index: number) => string[]} describe
 * @property {Partial<uPlot.Options> & {series: uPlot.Series[]}} options
 */

const CHART_HEIGHT = 150;
/** A phase's durations get a logarithmic axis if the longest is so many times the usual mean. */
const TOO_TALL = 8;
/** A lane's counter is told of if it has a sample within so many steps. */
const NEARBY_STEPS = 2;

/** Charts are drawn when they come into view, or are printed. @type {WeakMap<Element, () => void>} */
const undrawn = new WeakMap();
/** @type {WeakMap<Element, uPlot>} */
const plots = new WeakMap();
const everyChart = () => document.querySelectorAll('.chart');
addEventListener('theme', () => everyChart().forEach((chart) => plots.get(chart)?.redraw(false, true)));

function drawEveryChart() {
  everyChart().forEach((chart) => undrawn.get(chart)?.());
}

/** The stretch that each chart is zoomed to, by its key. @type {Map<string, [number, number]>} */
const zooms = new Map();
/** @param {Element} chart */
const keyOf = (chart) => `${chart.closest('section')?.id} ${chart.getAttribute('data-subject')}`;

/** Makes a change that replaces the charts, and gives the focus to the successor of the one that had it.
 * @param {() => void} change */
function keepingCharts(change) {
  const focused = document.activeElement;
  const used = focused?.closest('.chart');
  const key = used && keyOf(used);
  const controls = (/** @type {Element} */ chart) => [...chart.querySelectorAll('button, [tabindex]')];
  const index = used && focused ? controls(used).indexOf(focused) : -1;
  const drawn = new Set([...everyChart()].filter((chart) => plots.has(chart)).map(keyOf));
  change();
  for (const chart of everyChart()) {
    if (drawn.has(keyOf(chart))) undrawn.get(chart)?.();
    if (keyOf(chart) === key) /** @type {HTMLElement | undefined} */ (controls(chart)[index])?.focus({ preventScroll: true });
  }
}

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

/** What keys and fingers do to a chart. @param {uPlot} plot @param {Chart} chart @param {number[]} whole its range @returns {Zoomable} */
function controlsOf(plot, { data: [xs], points, describe }, [first, last]) {
  const shown = () => [Number(plot.scales.x.min), Number(plot.scales.x.max)];
  /** @param {number} from @param {number} length */
  const show = (from, length) => {
    const size = Math.min(Math.max(length, (2 * (last - first)) / xs.length), last - first);
    const min = Math.max(first, Math.min(from, last - size));
    hideTip();
    plot.setScale('x', { min, max: min + size });
  };
  let cursor = -1;
  const tell = () => {
    const [{ left, top }, x] = [plot.over.getBoundingClientRect(), plot.valToPos(xs[points[cursor]], 'x')];
    plot.setCursor({ left: x, top: 0 });
    showTip({ clientX: left + x, clientY: top }, describe(points[cursor]));
  };
  return {
    zoom(factor, x) {
      const [from, to] = shown();
      const centre = x === undefined ? xs[points[cursor]] ?? (from + to) / 2 : plot.posToVal(x, 'x');
      show(centre - (centre - from) / factor, (to - from) / factor);
    },
    pan: (pixels) => show(plot.posToVal(pixels, 'x'), shown()[1] - shown()[0]),
    reset: () => show(first, Infinity),
    tap(event) {
      cursor = points.indexOf(nearest(points, plot.posToIdx(event.clientX - plot.over.getBoundingClientRect().left)));
      tell();
    },
    step(across) {
      cursor = Math.max(0, Math.min(cursor + across, points.length - 1));
      const [[from, to], x] = [shown(), xs[points[cursor]]];
      if (x < from || x > to) plot.batch(() => show(x - (to - from) / 2, to - from));
      tell();
    },
  };
}

/** @param {Chart} chart */
function figure(chart) {
  const { caption, data, xLabel, yLabel, points, describe, options } = chart;
  const buttons = element('span', 'controls');
  const made = element('figure', 'chart', element('figcaption', '', caption, buttons));
  made.dataset.subject = chart.subject;
  const draw = () => {
    undrawn.delete(made);
    watcher.disconnect();
    const axes = [axis(xLabel, { size: 26, space: 80, ...options.axes?.[0] }), axis(yLabel, { size: widest, ...options.axes?.[1] })];
    const xs = data[0];
    const margin = 0.6 * (xs.length > 1 ? xs[1] - xs[0] : 1);
    const [min, max] = [xs[0] - margin, xs[xs.length - 1] + margin];
    /** @type {uPlot.Scales} */
    const scales = { ...options.scales, x: { time: false, range: (_, from, to) => (from === xs[0] && to === xs[xs.length - 1] || xs.length === 1 ? [min, max] : [from, to]) } };
    const room = () => ({ width: made.clientWidth, height: CHART_HEIGHT });
    const plot = new uPlot({ ...room(), legend: { show: false }, cursor: { y: false, points: { show: false } }, ...options, scales, axes }, data, made);
    plots.set(made, plot);
    const [key, zoom] = [keyOf(made), zooms.get(keyOf(made))];
    if (zoom && zoom[0] < max && zoom[1] > min) plot.setScale('x', { min: zoom[0], max: zoom[1] });
    (plot.hooks.setScale ??= []).push(({ scales: { x } }) => {
      const isAll = Number(x.max) - Number(x.min) >= 0.999 * (max - min);
      if (isAll) zooms.delete(key);
      else zooms.set(key, [Number(x.min), Number(x.max)]);
    });
    new ResizeObserver(() => !made.isConnected || plot.width === made.clientWidth || plot.setSize(room())).observe(made);
    if (!points.length) return;
    const controls = controlsOf(plot, chart, [min, max]);
    addGestures(plot.over, controls, caption);
    buttons.append(...zoomButtons(controls, 'this chart'));
    ['mouseleave', 'blur'].forEach((name) => plot.over.addEventListener(name, hideTip));
    plot.over.addEventListener('mousemove', (event) => showTip(event, describe(nearest(points, plot.posToIdx(event.offsetX)))));
  };
  const watcher = new IntersectionObserver((changes) => changes.some((it) => it.isIntersecting) && undrawn.get(made)?.(), { rootMargin: '400px' });
  undrawn.set(made, draw);
  watcher.observe(made);
  return made;
}

/** @param {number[]} points @param {number} index */
const nearest = (points, index) => points.reduce((a, b) => (Math.abs(b - index) < Math.abs(a - index) ? b : a));

/** Bins are drawn equally wide, which makes the axis logarithmic.
 * @param {Histogram} histogram @param {number} tickNs @param {string} fill @param {string} phase */
function histogramChart({ edges, counts }, tickNs, fill, phase) {
  /** @param {number} bin */
  const edge = (bin) => duration(edges[bin] * tickNs);
  const [paths, top] = [uPlot.paths.bars?.({ size: [0.9, 60] }), 1.05 * Math.max(1, ...counts)];
  const wholeNumbers = Array.from({ length: 40 }, (_, index) => [1, 2, 5][index % 3] * 10 ** Math.floor(index / 3));
  return figure({
    subject: `histogram of ${phase}`,
    caption: 'Calls by duration, on a logarithmic scale',
    // One slow call among a million must still show.
    data: [counts.map((_, bin) => bin), counts.map((calls) => calls && Math.max(calls, top / 60))],
    xLabel: (bin) => (bin in counts ? edge(bin) : ''),
    yLabel: count,
    points: counts.flatMap((calls, bin) => (calls ? [bin] : [])),
    describe: (bin) => [
      counted(counts[bin], 'call'),
      edges[bin + 1] - edges[bin] > 1 ? `from ${edge(bin)} to under ${edge(bin + 1)}` : `of ${edge(bin)}`,
    ],
    options: {
      scales: { y: { range: [0, top] } },
      axes: [{ incrs: wholeNumbers, grid: { show: false } }, { incrs: wholeNumbers }],
      series: [{}, { paths, fill, width: 0, points: { show: false } }],
    },
  });
}

/** The middle of each step of the run. @param {Overview} overview @param {number} joined so many steps are one */
function overTheRun({ span: [from, to], steps, tick_ns: tickNs }, joined) {
  const middle = (/** @type {number} */ step) => (step * joined + Math.min((step + 1) * joined, steps)) / 2;
  return Array.from({ length: Math.ceil(steps / joined) }, (_, step) => (from + (middle(step) * Math.max(1, to - from)) / steps) * tickNs);
}

/** One figure of a series for every step.
 * @param {Series} series @param {number} steps @param {number} field @param {(value: number) => number} scaled */
function spread(series, steps, field, scaled = (value) => value) {
  const values = /** @type {(number | null)[]} */ (Array(steps).fill(null));
  series.forEach((step) => (values[step[0]] = step[field] === null ? null : scaled(step[field])));
  return values;
}

/** @param {PhaseCharts} charts @param {Overview} overview @param {string} stroke @param {string} phase */
function durationChart({ series, step_bits: stepBits }, overview, stroke, phase) {
  const [times, tickNs] = [overTheRun(overview, 1 << stepBits), overview.tick_ns];
  const means = series.map((step) => step[3]).sort((a, b) => a - b);
  const longest = Math.max(1, ...series.map((step) => step[4]));
  // One disturbed call would flatten the rest.
  const isLogarithmic = longest > TOO_TALL * (means.filter(Boolean)[means.filter(Boolean).length >> 1] ?? Infinity);
  // Zero has no logarithm, so it is drawn at the foot of the axis, below every figure that is not zero.
  const least = Math.min(1, ...series.flatMap((step) => step.slice(2)).filter(Boolean));
  const shortest = Math.min(...series.map((step) => step[2])) || least / 2;
  const foot = Math.floor(Math.log10(shortest * tickNs));
  /** @param {number} ticks */
  const scaled = (ticks) => (isLogarithmic ? Math.max(Math.log10(ticks * tickNs), foot) : ticks * tickNs);
  const [min, mean, max] = [2, 3, 4].map((field) => spread(series, times.length, field, scaled));
  const range = isLogarithmic ? [foot, scaled(longest) + 0.1] : [0, 1.05 * scaled(longest)];
  const edge = { width: 0, spanGaps: true, points: { show: false } };
  return figure({
    subject: `durations of ${phase}`,
    caption: `Duration over the run: the mean, in a band from shortest to longest${isLogarithmic ? ', on a logarithmic scale' : ''}`,
    data: [times, max, min, mean],
    xLabel: duration,
    yLabel: isLogarithmic ? (power) => fineDuration(10 ** power) : duration,
    points: series.map(([step]) => step),
    describe(index) {
      const [, calls, ...figures] = series.find(([step]) => step === index) ?? series[0];
      const [least, mean, most] = figures.map((ticks) => fineDuration(ticks * tickNs));
      return [`${counted(calls, 'call')} near ${duration(times[index])}`, calls > 1 ? `mean ${mean}, from ${least} to ${most}` : mean];
    },
    options: {
      scales: { y: { range: /** @type {[number, number]} */ (range) } },
      axes: [{}, isLogarithmic ? { incrs: [1, 2, 3, 5], space: 20 } : {}],
      bands: [{ series: [1, 2], fill: 'rgb(128 140 160 / 25%)' }],
      series: [{}, { ...edge, width: 1, stroke: 'rgb(128 140 160)' }, edge, { stroke, width: 2, spanGaps: true, points: { show: series.length < 40, size: 6, fill: stroke } }],
    },
  });
}

/** @param {[lane: string, series: Series][]} lanes @param {Overview} overview @param {string} counter */
function counterChart(lanes, overview, counter) {
  const times = overTheRun(overview, 1);
  /** @param {Series} series @param {number} index */
  const valueNear = (series, index) => {
    const near = series.filter(([step]) => Math.abs(step - index) <= NEARBY_STEPS);
    const [found] = near.sort((a, b) => Math.abs(a[0] - index) - Math.abs(b[0] - index));
    if (!found) return 'no sample here';
    const [min, mean, max] = found.slice(2).map(shortNumber);
    return min === max ? mean : `mean ${mean}, from ${min} to ${max}`;
  };
  return figure({
    subject: counter,
    caption: 'The samples over the run, by lane: the mean, between the least and the greatest',
    data: [times, ...lanes.flatMap(([, series]) => [2, 4, 3].map((field) => spread(series, times.length, field)))],
    xLabel: duration,
    yLabel: shortNumber,
    points: [...new Set(lanes.flatMap(([, series]) => series.map(([step]) => step)))].sort((a, b) => a - b),
    describe: (index) => [`near ${duration(times[index])}`, ...lanes.map(([lane, series]) => `${visible(lane)}: ${valueNear(series, index)}`)],
    options: {
      series: [{}, ...lanes.flatMap(([, { length }], index) => [0.5, 0.5, 2].map((width) => (
        { stroke: colour(index), width, spanGaps: true, points: { show: length < 10, size: 3 * width, fill: colour(index) } }
      )))],
    },
  });
}
