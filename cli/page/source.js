// Source with figures in its margin.
/* global element */
/* exported sourceTable */
'use strict';

/** @typedef {{number: number | null, cells: string[], text: string, heat: number, is_note: boolean}} SourceRow */

/** @param {string[]} headings @param {SourceRow[]} rows */
function sourceTable(headings, rows) {
  const lines = rows.map(({ number, cells, text, heat, is_note: isNote }) => {
    const margin = headings.map((_, index) => element('td', '', cells[index] ?? ''));
    const line = element('tr', isNote ? 'note' : '', element('td', 'faint', `${number ?? ''}`), ...margin, element('td', 'code', text));
    if (heat) line.style.background = `rgb(var(--${heat > 0 ? 'heat' : 'gain'}) / ${0.06 + 0.5 * Math.abs(heat)})`;
    return line;
  });
  const head = element('tr', '', ...['line', ...headings, 'source'].map((heading) => element('th', '', heading)));
  const body = element('tbody', '');
  lines.forEach((line) => body.append(line));
  return Object.assign(element('div', 'source frame', element('table', '', element('thead', '', head), body)), { tabIndex: 0 });
}
