// The page of `ppamltracer report`.
/* global pageData, element, header, section, sortableTable, swatch, bar, colour, count, duration, percent, addTimeline,
   addFlameGraph, histogramChart, durationChart, counterChart, shortNumber */
'use strict';

/**
 * @typedef {object} Overview
 * @property {number} tick_ns
 * @property {[number, number]} span
 * @property {number} steps
 * @property {{name: string, rows: PackedBlock[][]}[]} lanes
 * @property {{histogram: Histogram, series: Series}[]} phases
 * @property {[name: string, lanes: [string, Series][]][]} counters
 *
 * @typedef {'calls' | 'total_ns' | 'self_ns' | 'net_self_ns' | 'first_ns' | 'mean_ns' | 'p50_ns' | 'p95_ns' | 'p99_ns' | 'max_ns'} Figure
 * @typedef {{name: string, file: string | null, line: number | null} & Record<Figure, number> & Work} PhaseRow
 * @typedef {{cpu_ns: number | null, queued_ns: number | null}} Work
 * @typedef {{name: string, cpu_ns: number | null, peak_memory_bytes: number | null}} ProcessRow
 * @typedef {{name: string} & Record<'samples' | 'min' | 'mean' | 'max' | 'last', number>} CounterRow
 * @typedef {{name: string, file: string | null, line: number | null}} Placed
 * @typedef {Placed & {lane: string, calls: number, total_ns: number}} TotalRow
 * @typedef {Placed & {gradient_ns: number}} VariableRow
 *
 * @typedef {object} ReportData
 * @property {string} title
 * @property {string} facts
 * @property {string[]} warnings
 * @property {string[]} reductions
 * @property {number} run_ns
 * @property {boolean} has_overhead
 * @property {PhaseRow[]} phases
 * @property {ProcessRow[]} processes
 * @property {CounterRow[]} counters
 * @property {TotalRow[]} totals
 * @property {{sum_ns: number, variables: VariableRow[]}[]} models
 * @property {string[]} methods How each model was measured
 * @property {string[]} efficiency
 * @property {FlameNode[]} tree
 * @property {Overview} overview
 */

/** @param {ReportData} report */
function addPhaseTable({ phases, run_ns: runNs, has_overhead: hasOverhead }) {
  /** @typedef {PhaseRow & {index: number}} Row */
  /** @type {Figure[]} */
  const figures = ['total_ns', 'self_ns', 'first_ns', 'mean_ns', 'p50_ns', 'p95_ns', 'p99_ns', 'max_ns'];
  if (hasOverhead) figures.splice(2, 0, 'net_self_ns');
  /** @type {Column<Row>[]} */
  const columns = [
    { title: 'phase', isText: true, value: (row) => row.name, show: (row) => [swatch(row.index), element('bdi', '', row.name || '""')] },
    { title: 'calls', value: (row) => row.calls, show: (row) => count(row.calls) },
    ...figures.map((figure) => /** @type {Column<Row>} */ (
      { title: figure.replace('_ns', '').replace('_', ' '), value: (row) => row[figure], show: (row) => duration(row[figure]) }
    )),
    {
      title: 'share',
      value: (row) => row.total_ns,
      show: (row) => [percent(row.total_ns, runNs), bar(row.total_ns / runNs, row.self_ns / runNs, colour(row.index))],
    },
  ];
  const table = sortableTable(columns, phases.map((phase, index) => ({ ...phase, index })));
  section('phases', 'Phases', 'The solid part of a bar is self time').append(table);
}

/** @param {number | null} ns */
const durationIfKnown = (ns) => (ns === null ? '-' : duration(ns));

/** @param {ReportData} report */
function addWork({ phases, processes }) {
  const rows = phases.map(({ name, total_ns: total, cpu_ns: running, queued_ns: queued }, index) => {
    const blocked = running === null || queued === null ? null : Math.max(0, total - running - queued);
    return { name, index, total, running, queued, blocked };
  });
  const parts = /** @type {const} */ (['running', 'queued', 'blocked']);
  /** @param {typeof rows[0]} row */
  const stack = (row) => parts.map((part) => {
    const piece = element('span', part);
    piece.style.width = percent(row[part] ?? 0, row.total);
    return piece;
  });
  /** @type {Column<typeof rows[0]>[]} */
  const columns = [
    { title: 'phase', isText: true, value: (row) => row.name, show: (row) => [swatch(row.index), element('bdi', '', row.name || '""')] },
    ...parts.map((part) => /** @type {Column<typeof rows[0]>} */ (
      { title: part, value: (row) => row[part] ?? -1, show: (row) => durationIfKnown(row[part]) }
    )),
    {
      title: 'at work',
      value: (row) => (row.running ?? -1) / (row.total || 1),
      show: (row) => [row.running === null ? '-' : percent(row.running, row.total), element('span', 'bar', ...stack(row))],
    },
  ];
  /** @type {Column<ProcessRow>[]} */
  const processColumns = [
    { title: 'process', isText: true, value: (row) => row.name, show: (row) => [element('bdi', '', row.name)] },
    { title: 'CPU time', value: (row) => row.cpu_ns ?? -1, show: (row) => durationIfKnown(row.cpu_ns) },
    {
      title: 'peak memory',
      value: (row) => row.peak_memory_bytes ?? -1,
      show: ({ peak_memory_bytes: bytes }) => (bytes === null ? '-' : `${(bytes / 1e6).toFixed(1)} MB`),
    },
  ];
  const legend = parts.map((part) => element('span', 'faint', element('span', `swatch ${part}`), part));
  const hint = 'Queued is waiting for a core; blocked is waiting for a lock, I/O or other threads';
  section('work', 'Work and waiting', hint, ...legend)
    .append(sortableTable(columns, rows), element('p', ''), sortableTable(processColumns, processes));
}

/** @param {Placed} row */
const placeOf = ({ file, line }) => (file ? `${file.split('/').pop()}:${line}` : '');

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => string} value
 * @returns {Column<Row>}
 */
const textColumn = (title, value) => ({ title, isText: true, value, show: (row) => [element('bdi', '', value(row))] });

/** @param {ReportData} report */
function addSamplers({ totals, models, methods, efficiency }) {
  const parts = efficiency.map((sentence) => /** @type {HTMLElement} */ (element('p', '', sentence)));
  /** @type {Column<TotalRow>[]} */
  const totalColumns = [
    textColumn('as the library reports', (row) => row.name),
    textColumn('lane', (row) => row.lane),
    { title: 'calls', value: (row) => row.calls, show: (row) => count(row.calls) },
    { title: 'total', value: (row) => row.total_ns, show: (row) => duration(row.total_ns) },
    textColumn('line', placeOf),
  ];
  if (totals.length) parts.push(sortableTable(totalColumns, totals));
  models.forEach(({ sum_ns: sumNs, variables }, index) => {
    /** @type {Column<VariableRow>[]} */
    const columns = [
      textColumn('variable', (row) => row.name),
      textColumn('line', placeOf),
      { title: 'gradient', value: (row) => row.gradient_ns, show: (row) => duration(row.gradient_ns) },
      { title: 'share', value: (row) => row.gradient_ns, show: (row) => percent(row.gradient_ns, sumNs) },
    ];
    parts.push(sortableTable(columns, variables), element('p', 'faint', methods[index]));
  });
  if (parts.length) section('samplers', 'Samplers', '').append(...parts);
}

/** @param {ReportData} report */
function addDurations({ phases, overview }) {
  const cards = overview.phases.map(({ histogram, series }, index) => {
    const { name, file } = phases[index];
    const place = element('span', 'faint', ` ${placeOf(phases[index])}`);
    place.title = file ?? '';
    const charts = [histogramChart(histogram, overview.tick_ns, colour(index)), durationChart(series, overview, colour(index))];
    const heading = element('h3', '', swatch(index), element('bdi', '', name), place);
    return element('div', 'card frame', heading, element('div', 'charts', ...charts));
  });
  section('durations', 'Durations', 'Warm-up and drift show on the right; drag to zoom').append(...cards);
}

/** @param {ReportData} report */
function addCounters({ counters, overview }) {
  /** @type {Column<CounterRow>[]} */
  const columns = [
    { title: 'counter', isText: true, value: (row) => row.name, show: (row) => [element('bdi', '', row.name || '""')] },
    { title: 'samples', value: (row) => row.samples, show: (row) => count(row.samples) },
    .../** @type {const} */ (['min', 'mean', 'max', 'last']).map((title) => /** @type {Column<CounterRow>} */ (
      { title, value: (row) => row[title], show: (row) => shortNumber(row[title]) }
    )),
  ];
  const cards = overview.counters.filter(([, lanes]) => lanes.length).map(([name, lanes]) => {
    const legend = lanes.flatMap(([lane], index) => ['\u2003', swatch(index), element('bdi', 'faint', lane)]);
    return element('div', 'card frame', element('h3', '', element('bdi', '', name), ...legend), counterChart(lanes, overview));
  });
  section('counters', 'Counters', '').append(sortableTable(columns, counters), element('p', ''), ...cards);
}

/** @param {ReportData} report */
function showReport(report) {
  const { phases, reductions, overview } = report;
  /** @param {number} phase */
  const nameOf = (phase) => phases[phase]?.name ?? 'a smaller phase';
  header(report.title, report.facts, report.warnings);
  if (reductions.length) document.body.append(element('p', 'faint reduced', `Reduced for display. ${reductions.join(' ')}`));
  if (phases.length) {
    addPhaseTable(report);
    addSamplers(report);
    addTimeline(overview, nameOf);
    addFlameGraph(report.tree, nameOf);
    if ([...phases, ...report.processes].some((row) => row.cpu_ns !== null)) addWork(report);
    addDurations(report);
  } else {
    document.body.append(element('p', '', 'There are no calls.'));
  }
  if (report.counters.length) addCounters(report);
}

showReport(pageData());
