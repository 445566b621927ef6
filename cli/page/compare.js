// The page of `ppamltracer compare` and `bench`.
/* global pageData, element, header, section, sortableTable, textColumn, main, intervalPlot, runsPlot, growthPlot */
'use strict';

/**
 * @typedef {'ranking' | 'changes' | 'counts' | 'counters' | 'lines' | 'growth'} TableKind
 * @typedef {{kind: TableKind, title: string[], headings: string[], rows: MadeRow[], findings: string[][], data: any}} StudyTable
 * @typedef {{title: string, answer: string[][], facts: string[], subjects: string[][], tables: StudyTable[], notes: string[]}} Study
 */

const TABLE_TITLES = { ranking: 'Ranking', changes: '', counts: '', counters: 'Counters', lines: '', growth: 'Growth' };

/** @param {StudyTable} table @returns {Column<MadeRow>[]} */
function plotColumns({ kind, rows, data }) {
  if (['counters', 'lines', 'growth'].includes(kind)) return [];
  const logs = rows.flatMap((row) => [row.data?.ratio, row.data?.low, row.data?.high]).map((value) => Math.abs(Math.log(value ?? 1)));
  const reach = Math.min(Math.max(0.1, 2 * data.tolerance, ...logs), Math.log(8));
  /** @type {Column<MadeRow>[]} */
  const columns = [
    {
      title: 'interval',
      value: (row) => row.data?.ratio ?? 1,
      show: (row) => (row.data ? [intervalPlot(row.data, row.tone, data.tolerance, reach)] : ''),
    },
    { title: 'runs (after in blue)', value: (row) => row.keys[1] ?? 0, show: (row) => [runsPlot(row.name, row.data, data.is_memory)] },
  ];
  return columns.slice(0, kind === 'changes' ? 2 : 1);
}

/** @param {StudyTable} table @param {string} id */
function addTable(table, id) {
  const { kind, title, headings: [first, ...headings], rows, findings, data } = table;
  /** @type {Column<MadeRow>[]} */
  const columns = headings.map((heading, index) => {
    const isVerdict = index === headings.length - 1;
    return {
      title: heading,
      isText: isVerdict,
      value: (row) => (isVerdict ? row.cells[index] : row.keys[index] ?? -Number.MAX_VALUE),
      show: (row) => [element('span', isVerdict ? `verdict ${row.tone}` : '', row.cells[index])],
    };
  });
  // The verdict stands beside the name, where a narrow screen has room for it.
  columns.unshift(textColumn(first, (row) => row.name), ...columns.splice(-1));
  const made = section(id, title.join('') || data?.heading || TABLE_TITLES[kind], (title.length && data?.heading) || '');
  made.append(sortableTable([...columns, ...plotColumns(table)], rows, (row) => row.stays_last), ...findings.map((pieces) => element('p', '', ...pieces)));
  if (kind === 'growth') made.append(growthPlot(data, rows.slice(0, -1).map((row) => ({ name: row.name, ...row.data }))));
}

/** @param {{study: Study, warnings: string[], gate: string[], has_failed: boolean}} page */
function showStudy({ study: { title, answer, facts, subjects, tables, notes }, warnings, gate, has_failed: hasFailed }) {
  header(title, facts.join(''), warnings);
  main.append(...answer.map((pieces, rank) => element('p', rank ? 'answer' : 'answer lead', ...pieces)));
  if (gate.length) main.append(element('p', `gate ${hasFailed ? 'slower' : 'faster'}`, gate.join(' ')));
  main.append(...subjects.map((pieces) => element('p', 'subject', ...pieces)));
  tables.forEach((table, index) => addTable(table, document.getElementById(table.kind) ? `${table.kind}-${index}` : table.kind));
  main.append(...notes.map((note) => element('p', 'faint', note)));
}

showStudy(pageData());
