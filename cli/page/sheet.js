// The pages of `ppamltracer cache` and `annotate`: paragraphs, tables and source.
/* global pageData, element, header, section, sortableTable */
'use strict';

/**
 * @typedef {{text: string, value: number}} Cell
 * @typedef {{name: string, cells: Cell[], is_nested: boolean}} SheetRow
 * @typedef {{number: number | null, cells: string[], text: string, heat: number, is_note: boolean}} SourceRow
 * @typedef {{kind: 'paragraph', text: string}
 *   | {kind: 'table', title: string, headings: string[], rows: SheetRow[]}
 *   | {kind: 'listing', title: string, headings: string[], rows: SourceRow[]}} SheetBlock
 */

/** @param {string[]} headings @param {SheetRow[]} rows */
function figuresTable(headings, rows) {
  /** @type {Column<SheetRow>[]} */
  const columns = headings.map((title, index) => ({
    title,
    isText: index === 0,
    value: ({ name, cells }) => (index ? (cells[index - 1]?.value ?? 0) : name),
    show: ({ name, cells, is_nested: isNested }) =>
      index ? (cells[index - 1]?.text ?? '') : [element('bdi', isNested ? 'nested' : '', name)],
  }));
  const table = sortableTable(columns, rows);
  // Sorting would part nested rows from theirs.
  if (rows.some((row) => row.is_nested)) table.querySelectorAll('button').forEach((button) => (button.disabled = true));
  return table;
}

/** @param {string[]} headings @param {SourceRow[]} rows */
function sourceTable(headings, rows) {
  const lines = rows.map(({ number, cells, text, heat, is_note: isNote }) => {
    const margin = headings.map((_, index) => element('td', '', cells[index] ?? ''));
    const line = element('tr', isNote ? 'note' : '', ...margin, element('td', 'faint', `${number ?? ''}`), element('td', 'code', text));
    if (heat > 0) line.style.background = `rgb(var(--heat) / ${0.06 + 0.5 * heat})`;
    return line;
  });
  const head = element('tr', '', ...[...headings, 'line', ''].map((heading) => element('th', '', heading)));
  const body = element('tbody', '');
  lines.forEach((line) => body.append(line));
  return element('div', 'source frame', element('table', '', element('thead', '', head), body));
}

/** @param {{title: string, facts: string, warnings: string[], blocks: SheetBlock[]}} sheet */
function showSheet({ title, facts, warnings, blocks }) {
  header(title, facts, warnings);
  for (const [index, block] of blocks.entries()) {
    if (block.kind === 'paragraph') {
      document.body.append(element('p', 'faint', block.text));
    } else {
      const table = block.kind === 'table' ? figuresTable(block.headings, block.rows) : sourceTable(block.headings, block.rows);
      section(`block-${index}`, block.title, '').append(table);
    }
  }
}

showSheet(pageData());
