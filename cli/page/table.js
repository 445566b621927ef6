// Tables that sort, and show their later rows on demand.
/* global element, button, count, visible, keepingFocus, signOfMoreColumns */
/* exported Table, sortableTable, textColumn */
'use strict';

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => number | string} [value] what it is sorted by, if it can be
 * @property {(row: Row, above: Row[]) => (Node | string)[] | string} show
 * @property {boolean} [isText]
 */

/**
 * A table that the command has made, in `render/table.rs`.
 * @typedef {{lead: string, name: string, cells: string[], keys: (number | null)[], tone: string, stays_last: boolean, data: any}} MadeRow
 * @typedef {{title: string, headings: string[], rows: MadeRow[]}} MadeTable
 */

const FIRST_ROWS = 500;
/** The order of each table that the reader has sorted, by its titles, for when it is made anew. @type {Map<string, string>} */
const orders = new Map();
/** The same for those that show all their rows. @type {Set<string>} */
const expanded = new Set();
const collator = new Intl.Collator(undefined, { numeric: true });

/** @template Row */
class Table {
  body = element('tbody', '');
  more = button('', () => this.showAll());
  limit = FIRST_ROWS;
  /** @type {(row: Row) => boolean} */
  isShown = () => true;
  /** Called when the reader sorts. @type {(order: string) => void} */
  onSort = (order) => {
    orders.set(this.key, order);
    this.sort(order);
  };
  /** The column's title, with a minus in front if it falls. */
  order = '';

  /** @param {Column<Row>[]} columns @param {Row[]} rows @param {(row: Row) => boolean} staysLast */
  constructor(columns, rows, staysLast = () => false) {
    this.columns = columns;
    this.rows = rows;
    this.staysLast = staysLast;
    this.key = columns.map(({ title }) => title).join('\n');
    this.order = orders.get(this.key) ?? '';
    if (expanded.has(this.key)) this.limit = Infinity;
    this.headings = columns.map(({ title, value, isText }, index) => {
      // Two columns may have one title.
      const key = columns.findIndex((other) => other.title === title) === index ? title : `${title} ${index}`;
      const turn = () => this.onSort(this.order === key || (this.order !== `-${key}` && !isText) ? `-${key}` : key);
      return { key, cell: element('th', isText ? 'text' : '', value ? button(title, turn) : title) };
    });
    const head = element('thead', '', element('tr', '', ...this.headings.map(({ cell }) => cell)));
    this.element = element('div', 'scroller', element('table', '', head, this.body), this.more);
    this.element.tabIndex = 0;
    this.element.prepend(signOfMoreColumns(this.element));
    this.element.addEventListener('expand', () => this.showAll());
  }

  showAll() {
    this.limit = Infinity;
    expanded.add(this.key);
    keepingFocus(() => this.draw());
  }

  /** @param {string} order */
  sort(order) {
    this.order = order;
    return this.draw();
  }

  draw() {
    const { columns, order, staysLast } = this;
    const sorted = this.headings.findIndex(({ key }) => order === key || order === `-${key}`);
    const [value, sign] = [columns[sorted]?.value, order === this.headings[sorted]?.key ? 1 : -1];
    this.headings.forEach(({ cell }, index) => (cell.ariaSort = index === sorted ? (sign > 0 ? 'ascending' : 'descending') : null));
    const rows = this.rows.filter(this.isShown);
    if (value) {
      rows.sort((a, b) => {
        const [first, second] = [value(a), value(b)];
        const rise = typeof first === 'string' ? collator.compare(first, String(second)) : first - Number(second);
        return Number(staysLast(a)) - Number(staysLast(b)) || sign * rise;
      });
    }
    const lines = document.createDocumentFragment();
    /** @type {Row[]} */
    const above = [];
    for (const row of rows.slice(0, this.limit)) {
      const cells = columns.map(({ show, isText }) => element('td', isText ? 'text' : '', ...[show(row, above)].flat()));
      lines.append(element('tr', '', ...cells));
      above.push(row);
    }
    this.body.replaceChildren(lines);
    Object.assign(this.more, { hidden: rows.length <= this.limit, textContent: `Show all ${count(rows.length)} rows` });
    return this.element;
  }
}

/** @template Row @param {Column<Row>[]} columns @param {Row[]} rows @param {(row: Row) => boolean} [staysLast] */
const sortableTable = (columns, rows, staysLast) => new Table(columns, rows, staysLast).draw();

/** @template Row @param {string} title @param {(row: Row) => string} value @returns {Column<Row>} */
const textColumn = (title, value) => ({ title, isText: true, value, show: (row) => [element('bdi', '', visible(value(row)))] });

addEventListener('beforeprint', () => {
  document.querySelectorAll('.scroller:has(> button:not([hidden]))').forEach((table) => table.dispatchEvent(new Event('expand')));
});
