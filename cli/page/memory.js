// Memory over the run, by phase and by variable.
/* global element, section, part, figure, themed, duration, size, sortableTable, textColumn, placeOf */
/* exported addMemory */
'use strict';

/**
 * @typedef {{is_of_peaks: boolean, points: [ns: number, bytes: number][]}} MemoryChart
 * @typedef {[fit: string, variable: Placed & {kind: string, bytes: number}]} Store
 * @typedef {object} Memory
 * @property {MemoryChart | null} chart
 * @property {string | null} peak
 * @property {[bytes: number, words: string] | null} limit
 * @property {Store[]} stores
 */

/** A limit that is further above the peak would flatten the chart, so only the hint names it. */
const NEAR_LIMIT = 4;

/** @param {MemoryChart} chart @param {Memory['limit']} limit */
function memoryChart({ is_of_peaks: isOfPeaks, points }, limit) {
  const [times, sizes] = [points.map(([ns]) => ns), points.map(([, bytes]) => bytes)];
  const most = Math.max(...sizes);
  const line = limit && limit[0] < NEAR_LIMIT * most ? limit : null;
  const subject = isOfPeaks ? "The largest process's peak memory so far" : "The whole job's memory over the run";
  return figure({
    subject: 'memory',
    caption: line ? `${subject}; the dashed line is ${line[1]}` : subject,
    data: [times, sizes, times.map(() => line?.[0] ?? null)],
    xLabel: duration,
    yLabel: size,
    points: [...times.keys()],
    describe: (index) => [`near ${duration(times[index])}`, size(sizes[index])],
    options: {
      scales: { y: { range: [0, 1.05 * Math.max(most, line?.[0] ?? 0)] } },
      series: [
        {},
        { stroke: () => themed('accent'), fill: 'rgb(128 140 160 / 25%)', width: 2, points: { show: false } },
        { stroke: () => themed('bad'), width: 1.5, dash: [6, 4], points: { show: false } },
      ],
    },
  });
}

/** @param {ReportData} report @param {Phases} phases */
function addMemory({ memory: { chart, peak, limit, stores } }, phases) {
  part('memory', 'section').hidden = !chart && !stores.length;
  if (!chart && !stores.length) return;
  const made = section('memory', 'Memory', peak ? `The peak is ${peak}${limit ? `, under ${limit[1]}` : ''}` : '');
  if (chart) made.append(memoryChart(chart, limit));

  const grown = phases.rows.map((row, index) => ({ index, bytes: row.peak_growth_bytes ?? 0 })).filter((row) => row.bytes > 0);
  /** @type {Column<typeof grown[0]>[]} */
  const growthColumns = [phases.column(), { title: 'peak growth', value: (row) => row.bytes, show: (row) => size(row.bytes) }];
  if (grown.length) made.append(sortableTable(growthColumns, grown.sort((a, b) => b.bytes - a.bytes)));

  /** @type {Column<Store>[]} */
  const storeColumns = [
    textColumn('variable', ([, variable]) => variable.name),
    { title: 'stored', value: ([, variable]) => variable.bytes, show: ([, variable]) => size(variable.bytes) },
    textColumn('as', ([, variable]) => variable.kind.replace('_', '-')),
    textColumn('line', ([, variable]) => placeOf(variable)),
    textColumn('fit', ([fit]) => fit),
  ];
  if (stores.length) made.append(element('p', ''), sortableTable(storeColumns, stores));
}
