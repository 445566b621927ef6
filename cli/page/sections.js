// The report's tables and lists of charts.
/* global element, section, button, Table, sortableTable, textColumn, swatch, bar, count, duration, percent, visible, view,
   keepingFocus, chartsOf, placeOf, counterChart, shortNumber, size */
/* exported addFits, addPhaseTable, addWork, addSamplers, addMetrics, addDurations, addCounters */
'use strict';

/** So many phases have their charts in the list, until the reader asks for all. */
let maxCards = 20;

/** Draws a table of phases, and again with each search. @template {{index: number}} Row
 * @param {string} owner @param {Table<Row>} table @param {Phases} phases */
function followSearch(owner, table, phases) {
  view.follow(owner, ['find'], () => {
    const matches = phases.matches();
    table.isShown = (row) => matches[row.index];
    table.draw();
  });
  return table.element;
}

/** @param {ReportData} report @param {Phases} phases */
function addPhaseTable({ run_ns: runNs, is_net: isNet, has_overhead: hasOverhead }, phases) {
  /** @typedef {PhaseRow & {index: number}} Row */
  /** @type {Figure[]} */
  const figures = ['total_ns', 'self_ns', 'first_ns', 'mean_ns', 'p50_ns', 'p95_ns', 'p99_ns', 'max_ns'];
  if (hasOverhead) figures.splice(2, 0, 'net_self_ns');
  /** A time that may be nothing is shown as a bound, and is sorted by what is sure. @param {Row} row @param {Figure} figure */
  const rangeOf = (row, figure) => {
    if (figure === 'net_self_ns' || ((isNet || row.is_self_a_bound) && figure === 'self_ns')) return row.net_self_range_ns;
    return isNet && figure === 'total_ns' ? row.net_total_range_ns : [row[figure], row[figure]];
  };
  /** @type {Column<Row>[]} */
  const columns = [
    phases.column(),
    { title: 'calls', value: (row) => row.calls, show: (row) => count(row.calls) },
    ...figures.map((figure) => /** @type {Column<Row>} */ ({
      title: figure.replace('_ns', '').replace('_', ' '),
      value: (row) => rangeOf(row, figure)[0],
      show(row) {
        if (row[figure] === null) return '–';
        const [least, most] = rangeOf(row, figure);
        return 100 * least < most ? `<${duration(most)}` : duration(row[figure]);
      },
    })),
    {
      title: 'share',
      value: (row) => row.total_ns,
      show: (row) => (runNs === null ? '–' : [percent(row.total_ns, runNs), bar(row.total_ns / runNs, row.self_ns / runNs, phases.colour(row.index))]),
    },
  ];
  const table = new Table(columns, phases.rows.map((phase, index) => ({ ...phase, index })));
  [table.order, table.onSort] = [view.get('sort'), (sort) => view.set({ sort })];
  const hint = 'Choose one for its slowest calls. The solid part of a bar is self time';
  section('phases', 'Phases', hint).append(followSearch('phases', table, phases));
  view.follow('order', ['sort'], () => view.get('sort') === table.order || table.sort(view.get('sort')));
}

/** @param {number | null} ns */
const durationIfKnown = (ns) => (ns === null ? '-' : duration(ns));

/** @param {ReportData} report @param {Phases} phases */
function addWork({ processes }, phases) {
  const rows = phases.rows.map(({ total_ns: total, cpu_ns: running, queued_ns: queued }, index) => {
    const blocked = running === null || queued === null ? null : Math.max(0, total - running - queued);
    return { index, total, running, queued, blocked };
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
    phases.column(),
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
    textColumn('process', (row) => row.name),
    { title: 'CPU time', value: (row) => row.cpu_ns ?? -1, show: (row) => durationIfKnown(row.cpu_ns) },
    {
      title: 'peak memory',
      value: (row) => row.least_peak_memory_bytes ?? -1,
      show: ({ peak_memory_bytes: peak, least_peak_memory_bytes: least }) => (least === null ? '-' : (peak === null ? '≥' : '') + size(least)),
    },
  ];
  if (processes.some((row) => row.children_cpu_ns > 0)) {
    processColumns.push({ title: 'CPU of untraced children', value: (row) => row.children_cpu_ns, show: (row) => duration(row.children_cpu_ns) });
  }
  const legend = parts.map((part) => element('span', 'faint', element('span', `swatch ${part}`), part));
  const hint = 'Queued is waiting for a core; blocked is waiting for a lock, I/O or other threads';
  section('work', 'Work and waiting', hint, ...legend)
    .append(followSearch('work', new Table(columns, rows), phases), element('p', ''), sortableTable(processColumns, processes));
}

/** @param {ReportData} report */
function addFits({ fits, chains }) {
  /** The collator sorts digits by their value, once the commas are gone. Times have units, so they are not sorted.
   * @param {MadeTable} table */
  const drawn = ({ headings, rows }) => sortableTable(headings.map((title, at) => /** @type {Column<string[]>} */ ({
    title,
    isText: ['fit', 'line', 'library', 'worst', 'chain', 'stage'].includes(title),
    value: title.startsWith('time') ? undefined : (row) => row[at].replaceAll(',', ''),
    show: (row) => [element('bdi', '', row[at])],
  })), rows.map((row) => [row.name, ...row.cells]));
  const ofChains = chains.flatMap(({ table, concerns }) => [
    element('h3', '', element('bdi', '', table.title)),
    ...concerns.map((concern) => element('p', 'warning', concern)),
    ...(table.rows.length ? [drawn(table)] : []),
  ]);
  if (fits.rows.length) section('fits', 'Fits', 'ESS and R-hat are the worst over the parameters').append(drawn(fits), ...ofChains);
}

/** @param {ReportData} report */
function addSamplers({ totals, efficiency }) {
  const parts = efficiency.map((sentence) => /** @type {HTMLElement} */ (element('p', '', sentence)));
  /** @type {Column<TotalRow>[]} */
  const totalColumns = [
    textColumn('as the library reports', (row) => row.name),
    textColumn('lane', (row) => row.lane),
    { title: 'calls', value: (row) => row.calls, show: (row) => count(row.calls) },
    { title: 'total', value: (row) => row.total_ns, show: (row) => duration(row.total_ns) },
    { title: 'line', isText: true, value: placeOf, show: placeOf },
  ];
  if (totals.length) parts.push(sortableTable(totalColumns, totals));
  if (parts.length) section('samplers', 'Samplers', '').append(...parts);
}

/** @param {Phases} phases */
function addMetrics(phases) {
  const rows = phases.rows.map(({ metrics = [] }, index) => ({ index, metrics })).filter((row) => row.metrics.length);
  const names = new Set(rows.flatMap((row) => row.metrics.map(({ name }) => name)));
  const columns = [...names].flatMap((name) => /** @type {const} */ (['total', 'self']).map((figure) => {
    const known = (/** @type {typeof rows[0]} */ row) => row.metrics.find((it) => it.name === name)?.[figure];
    const value = (/** @type {typeof rows[0]} */ row) => known(row) ?? 0;
    const show = (/** @type {typeof rows[0]} */ row) => (known(row) === undefined ? '-' : shortNumber(value(row)));
    return { title: `${name} ${figure}`, value, show };
  }));
  if (rows.length) section('metrics', 'Metrics', '').append(followSearch('metrics', new Table([phases.column(), ...columns], rows), phases));
}

/** Returns a function that shows the charts of all phases that match. @param {ReportData} report @param {Phases} phases */
function addDurations({ overview }, phases) {
  /** @param {number} phase */
  const card = (phase) => {
    const place = Object.assign(element('span', 'faint', ` ${placeOf(phases.rows[phase])}`), { title: phases.rows[phase].file ?? '' });
    return element('div', 'card frame', element('h3', '', phases.link(phase), place), chartsOf(overview, phases, phase));
  };
  const show = (limit = maxCards) => {
    maxCards = limit;
    const matching = phases.matches().flatMap((matches, phase) => (matches && phase in phases.rows ? [phase] : []));
    const more = button(`Show the charts of all ${count(matching.length)} phases`, () => keepingFocus(() => show(Infinity)));
    more.hidden = matching.length <= limit;
    section('durations', 'Durations', 'Warm-up and drift show on the right; drag to zoom').append(...matching.slice(0, limit).map(card), more);
  };
  view.follow('durations', ['find'], () => show());
  return () => show(Infinity);
}

/** @param {ReportData} report */
function addCounters({ counters, overview }) {
  /** @type {Column<CounterRow>[]} */
  const columns = [
    textColumn('counter', (row) => row.name),
    { title: 'samples', value: (row) => row.samples, show: (row) => count(row.samples) },
    .../** @type {const} */ (['min', 'mean', 'max', 'last']).map((title) => /** @type {Column<CounterRow>} */ (
      { title, value: (row) => row[title], show: (row) => shortNumber(row[title]) }
    )),
  ];
  const cards = overview.counters.filter(([, lanes]) => lanes.length).map(([name, lanes]) => {
    const legend = lanes.flatMap(([lane], index) => ['\u2003', swatch(index), element('bdi', 'faint', visible(lane))]);
    return element('div', 'card frame', element('h3', '', element('bdi', '', visible(name)), ...legend), counterChart(lanes, overview, name));
  });
  section('counters', 'Counters', '').append(sortableTable(columns, counters), element('p', ''), ...cards);
}

