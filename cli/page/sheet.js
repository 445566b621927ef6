// The pages of `ppamltracer cache` and `annotate`: paragraphs, tables and source.
/* global pageData, element, header, section, sortableTable, sourceTable, main, visible */
'use strict';

/**
 * @typedef {{kind: 'paragraph', text: string}
 *   | {kind: 'table'} & MadeTable
 *   | {kind: 'listing', title: string, headings: string[], rows: SourceRow[]}} SheetBlock
 */

/** The sum of the shares in the cell before, in whatever order the rows are. @param {MadeRow[]} rows @param {number} cell */
function runningShare(rows, cell) {
  const sum = rows.reduce((sum, { keys }) => sum + (keys[cell - 1] ?? 0), 0);
  return rows[0].cells[cell] === '-' ? '-' : `${sum.toFixed(sum && sum < 0.995 ? 2 : 1)}%`;
}

/** @param {string[]} headings @param {MadeRow[]} rows */
function figuresTable(headings, rows) {
  /** @type {Column<MadeRow>[]} */
  const columns = headings.slice(1).map((title, index) => (title === 'running'
    ? { title, show: (row, above) => runningShare([...above, row], index) }
    : { title, value: ({ keys }) => keys[index] ?? 0, show: ({ cells }) => cells[index] ?? '' }
  ));
  const name = (/** @type {MadeRow} */ row) => [element('bdi', row.lead ? 'nested' : '', visible(row.name))];
  columns.unshift({ title: headings[0], isText: true, value: (row) => row.name, show: name });
  // Sorting would part nested rows from theirs.
  if (rows.some((row) => row.lead)) columns.forEach((column) => delete column.value);
  return sortableTable(columns, rows, (row) => row.stays_last);
}

/** @param {{title: string, facts: string, warnings: string[], verdict: {text: string, has_failed: boolean} | null, blocks: SheetBlock[]}} sheet */
function showSheet({ title, facts, warnings, verdict, blocks }) {
  header(title, facts, warnings);
  if (verdict) main.append(element('p', `gate ${verdict.has_failed ? 'slower' : 'faster'}`, verdict.text));
  for (const [index, block] of blocks.entries()) {
    if (block.kind === 'paragraph') {
      main.append(element('p', 'faint', block.text));
    } else {
      const table = block.kind === 'table' ? figuresTable(block.headings, block.rows) : sourceTable(block.headings, block.rows);
      section(`block-${index}`, block.title, '').append(table);
    }
  }
}

showSheet(pageData());
