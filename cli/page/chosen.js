// The chosen phase: its charts, its slowest calls, its callers and its callees.
/* global hasUnknownCaller, element, section, part, button, sortableTable, textColumn, count, counted, duration, percent, keepingFocus, view,
   histogramChart, durationChart */
/* exported addChosen, chartsOf, placeOf */
'use strict';

const OTHERS = -2;

/** @param {{file: string | null, line: number | null}} row */
const placeOf = ({ file, line }) => (file ? `${file.split('/').pop()}:${line}` : '');

/** @param {Overview} overview @param {Phases} phases @param {number} phase */
function chartsOf(overview, phases, phase) {
  const [charts, fill, name] = [overview.phases[phase], phases.colour(phase), phases.labels[phase]];
  return element('div', 'charts', histogramChart(charts.histogram, overview.tick_ns, fill, name), durationChart(charts, overview, fill, name));
}

/** @param {Overview} overview @param {number} phase @param {(call: SlowCall) => void} goTo */
function slowestTable({ slowest, tick_ns: tickNs }, phase, goTo) {
  /** @param {SlowCall} call */
  const link = (call) => {
    const length = duration((call.end - call.start) * tickNs);
    return Object.assign(button(length, () => goTo(call), `${length}: show this call in the timeline`), { className: 'link' });
  };
  /** @type {Column<SlowCall>[]} */
  const columns = [
    { title: 'slowest calls', isText: true, show: (call) => [link(call)] },
    { title: 'at', show: (call) => duration(call.start * tickNs, Math.max(1, call.end - call.start) * tickNs) },
    { ...textColumn('lane', (call) => call.lane + (call.row === null ? ' (this call is not in the timeline)' : '')), value: undefined },
    { title: 'values', isText: true, show: (call) => [element('bdi', '', call.note.join(', '))] },
  ];
  return Object.assign(sortableTable(columns, slowest[phase]), { id: 'slowest' });
}

/** @param {ReportData} report @param {Phases} phases @param {0 | 1} side of an edge, at which the chosen phase is */
function relativesTable({ edges, tree }, phases, side) {
  const { chosen } = phases;
  const rows = edges.filter(([ends]) => ends[side] === chosen).map(([ends, [calls, total]]) => ({ index: ends[1 - side] ?? -1, calls, total }));
  // The call tree has limits of size and depth.
  const { calls, total_ns: total, self_ns: own } = phases.rows[chosen];
  const rest = rows.reduce((left, row) => ({ ...left, calls: left.calls - row.calls, total: left.total - row.total }), (
    side ? { index: OTHERS, calls, total } : { index: OTHERS, calls: 0, total: total - own }
  ));
  if (rest.calls > 0 || rest.total > total / 100) rows.push({ ...rest, total: Math.max(0, rest.total) });
  const outermost = tree.some((root) => root[0] === chosen && hasUnknownCaller(root)) ? 'unknown' : 'no phase';
  const named = phases.column(side ? 'callers' : 'callees');
  /** @type {Column<typeof rows[0]>[]} */
  const columns = [
    { ...named, value: (row) => phases.labels[row.index] ?? '', show: (row) => (row.index < 0 ? `(${row.index === OTHERS ? 'others, not listed' : outermost})` : named.show(row, [])) },
    { title: 'calls', value: (row) => row.calls, show: (row) => (row.calls > 0 ? count(row.calls) : '-') },
    { title: 'total', value: (row) => row.total, show: (row) => duration(row.total) },
    { title: 'of this phase', value: (row) => row.total, show: (row) => percent(row.total, phases.rows[chosen].total_ns) },
  ];
  return Object.assign(rows.length ? sortableTable(columns, rows, (row) => row.index === OTHERS) : element('p', 'faint', `It has no ${named.title}.`), { id: named.title });
}

/** @param {ReportData} report @param {Phases} phases @param {(call: SlowCall) => void} goTo */
function addChosen(report, phases, goTo) {
  view.follow('chosen', ['phase'], () => keepingFocus(() => {
    const [{ chosen }, row] = [phases, phases.rows[phases.chosen]];
    phases.markLinks();
    if (!row) return part('chosen', 'section').replaceChildren();
    const facts = [counted(row.calls, 'call'), `${duration(row.total_ns)} total`, `${phases.selfTime(chosen, row.self_ns)} self`, placeOf(row)];
    section('chosen', phases.labels[chosen], facts.filter(Boolean).join(', '), button('×', () => phases.choose(-1), 'Choose no phase')).append(
      chartsOf(report.overview, phases, chosen),
      element('div', 'relatives', relativesTable(report, phases, 1), relativesTable(report, phases, 0)),
      element('p', 'faint', 'With recursion, calls include those that a phase makes of itself, and shares can add up to over 100%.'),
      slowestTable(report.overview, chosen, goTo),
    );
  }));
}
