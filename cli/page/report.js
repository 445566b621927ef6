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
 * @typedef {'calls' | 'total_ns' | 'self_ns' | 'first_ns' | 'mean_ns' | 'p50_ns' | 'p95_ns' | 'p99_ns' | 'max_ns'} Figure
 * @typedef {{name: string, file: string | null, line: number | null} & Record<Figure, number>} PhaseRow
 * @typedef {{name: string} & Record<'samples' | 'min' | 'mean' | 'max' | 'last', number>} CounterRow
 *
 * @typedef {object} ReportData
 * @property {string} title
 * @property {string} facts
 * @property {string[]} warnings
 * @property {string[]} reductions
 * @property {number} run_ns
 * @property {PhaseRow[]} phases
 * @property {CounterRow[]} counters
 * @property {FlameNode[]} tree
 * @property {Overview} overview
 */

/** @param {ReportData} report */
function addPhaseTable({ phases, run_ns: runNs }) {
  /** @typedef {PhaseRow & {index: number}} Row */
  /** @type {Figure[]} */
  const figures = ['total_ns', 'self_ns', 'first_ns', 'mean_ns', 'p50_ns', 'p95_ns', 'p99_ns', 'max_ns'];
  /** @type {Column<Row>[]} */
  const columns = [
    { title: 'phase', isText: true, value: (row) => row.name, show: (row) => [swatch(row.index), element('bdi', '', row.name || '""')] },
    { title: 'calls', value: (row) => row.calls, show: (row) => count(row.calls) },
    ...figures.map((figure) => /** @type {Column<Row>} */ (
      { title: figure.replace('_ns', ''), value: (row) => row[figure], show: (row) => duration(row[figure]) }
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

/** @param {ReportData} report */
function addDurations({ phases, overview }) {
  const cards = overview.phases.map(({ histogram, series }, index) => {
    const { name, file, line } = phases[index];
    const place = element('span', 'faint', file ? ` ${file.split('/').pop()}:${line}` : '');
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
    addTimeline(overview, nameOf);
    addFlameGraph(report.tree, nameOf);
    addDurations(report);
  } else {
    document.body.append(element('p', '', 'There are no calls.'));
  }
  if (report.counters.length) addCounters(report);
}

showReport(pageData());
