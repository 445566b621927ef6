// The page of `ppamltracer report` and `view`.
/* global pageData, element, header, part, button, count, keepingFocus, view, Phases, Timeline, followTrace, addFlameGraph,
   addAnswer, addChosen, addFits, addPhaseTable, addWork, addSamplers, addMetrics, addDurations, addCounters, addMemory,
   addModels, drawEveryChart, keepingCharts */
'use strict';

/**
 * @typedef {object} Overview
 * @property {number} tick_ns
 * @property {[number, number]} span
 * @property {number} steps
 * @property {Lane[]} lanes
 * @property {PhaseCharts[]} phases
 * @property {SlowCall[][]} slowest
 * @property {[name: string, lanes: [string, Series][]][]} counters
 *
 * @typedef {'calls' | 'total_ns' | 'self_ns' | 'net_self_ns' | 'first_ns' | 'mean_ns' | 'p50_ns' | 'p95_ns' | 'p99_ns' | 'max_ns'} Figure
 * @typedef {{name: string, file: string | null, line: number | null, peak_growth_bytes: number | null} & Record<Figure, number> & Ranges & Work & Metrics} PhaseRow
 * @typedef {Record<'net_total_range_ns' | 'net_self_range_ns', [least: number, most: number]> & {is_self_a_bound: boolean}} Ranges
 * @typedef {{metrics?: {name: string, total: number, self: number}[]}} Metrics
 * @typedef {{cpu_ns: number | null, queued_ns: number | null}} Work
 * @typedef {{name: string, cpu_ns: number | null, children_cpu_ns: number, peak_memory_bytes: number | null,
 *   least_peak_memory_bytes: number | null}} ProcessRow
 * @typedef {{name: string} & Record<'samples' | 'min' | 'mean' | 'max' | 'last', number>} CounterRow
 * @typedef {{name: string, file: string | null, line: number | null}} Placed
 * @typedef {Placed & {lane: string, calls: number, total_ns: number}} TotalRow
 * @typedef {{table: MadeTable, concerns: string[]}} Chains
 *
 * @typedef {object} ReportData
 * @property {number | null} version of a page that has a server
 * @property {string} title
 * @property {string} facts
 * @property {Answer | null} answer
 * @property {string[]} warnings
 * @property {string[]} reductions
 * @property {number | null} run_ns
 * @property {boolean} is_net
 * @property {boolean} has_overhead
 * @property {PhaseRow[]} phases
 * @property {ProcessRow[]} processes
 * @property {CounterRow[]} counters
 * @property {MadeTable} fits
 * @property {Chains[]} chains
 * @property {TotalRow[]} totals
 * @property {Model[]} models
 * @property {string[]} efficiency
 * @property {FlameNode[]} tree
 * @property {[[caller: number | null, callee: number], [calls: number, total: number]][]} edges
 * @property {Memory} memory
 * @property {Overview} overview
 */

/** @type {Timeline | undefined} */
let timeline;
let showEveryCard = () => {};
const search = Object.assign(element('input', ''), { type: 'search', placeholder: 'Find a phase', ariaLabel: 'Find a phase' });
search.addEventListener('input', () => view.set({ find: search.value }));

/** The search box, and what it and the choice come to. @param {Phases} phases */
function addToolbar(phases) {
  const toolbar = part('toolbar', 'div');
  const status = toolbar.querySelector('output') ?? element('output', 'faint');
  if (!search.isConnected) {
    toolbar.append(search, status);
    // In a narrow window it has several lines, and whatever is scrolled to or focused must stay below them.
    const keepClear = () => (document.documentElement.style.scrollPaddingTop = `${toolbar.offsetHeight + 8}px`);
    new ResizeObserver(keepClear).observe(toolbar);
  }
  search.onkeydown = ({ key }) => {
    if (key === 'Enter') phases.visit(phases.indexes.get(search.value.trim()) ?? phases.matches().indexOf(true));
  };
  view.follow('toolbar', ['find', 'phase'], () => {
    if (search.value !== view.get('find')) search.value = view.get('find');
    const found = phases.matches().slice(0, -1).filter(Boolean).length;
    const clear = button('×', () => {
      phases.choose(-1);
      search.focus();
    }, 'Choose no phase');
    status.replaceChildren(search.value ? `${count(found)} of ${count(phases.rows.length)} ` : '');
    if (phases.chosen >= 0) status.append(phases.link(phases.chosen), clear);
  });
}

/** Also shows a later version of the same trace. @param {ReportData} report */
function showReport(report) {
  const phases = new Phases(report.phases);
  header(report.title, report.facts, report.warnings);
  const reductions = report.reductions.length ? [element('p', 'faint reduced', `Reduced for display. ${report.reductions.join(' ')}`)] : [];
  part('top', 'div').append(...reductions, ...(report.phases.length ? [] : [element('p', '', 'There are no calls.')]));
  addAnswer(report.answer);
  addModels(report.models);
  part('fits', 'section').hidden = !report.fits.rows.length;
  part('toolbar', 'div').hidden = !report.phases.length;
  for (const id of ['phases', 'samplers', 'metrics', 'chosen', 'timeline', 'memory', 'flame', 'work', 'durations', 'counters']) {
    part(id, 'section').hidden = !(id === 'counters' ? report.counters : report.phases).length;
  }
  addToolbar(phases);
  addFits(report);
  addPhaseTable(report, phases);
  addSamplers(report);
  addMetrics(phases);
  addChosen(report, phases, (call) => timeline?.goTo(call));
  timeline?.load(report, phases);
  timeline ??= new Timeline(report, phases);
  addMemory(report, phases);
  addFlameGraph(report.tree, phases);
  if ([...report.phases, ...report.processes].some((row) => row.cpu_ns !== null)) addWork(report, phases);
  showEveryCard = addDurations(report, phases);
  addCounters(report);
}

/** @param {ReportData} report */
function showLaterReport(report) {
  const tables = () => [...document.querySelectorAll('.scroller')];
  const scrolled = tables().map(({ scrollLeft, scrollTop }) => [scrollLeft, scrollTop]);
  keepingCharts(() => keepingFocus(() => showReport(report)));
  tables().forEach((table, index) => table.matches('.timeline') || table.scrollTo(scrolled[index]?.[0], scrolled[index]?.[1]));
}

addEventListener('keydown', ({ key }) => key === 'Escape' && view.set({ phase: '', call: '' }));
addEventListener('beforeprint', () => {
  showEveryCard();
  drawEveryChart();
  timeline?.drawForPrint();
});

{
  /** @type {ReportData} */
  const report = pageData();
  showReport(report);
  // An address that was sent for a call, or a stretch, opens at it.
  if (view.get('call') || view.get('to')) part('timeline', 'section').scrollIntoView({ block: 'nearest' });
  if (report.version !== null) followTrace(report.version, showLaterReport);
}
