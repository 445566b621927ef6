// What all pages share. Text from a trace only ever becomes a text node.
/* exported pageData, count, counted, duration, percent, colour, themed, swatch, bar, header, section, button, showTip,
   hideTip, sortableTable */
'use strict';

/** @returns {any} */
function pageData() {
  return JSON.parse(document.getElementById('data')?.textContent ?? '');
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {number} number */
const count = (number) => number.toLocaleString('en-US');
/** @param {number} number @param {string} noun */
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
/** @param {number} part @param {number} whole */
const percent = (part, whole) => (whole ? `${((100 * part) / whole).toFixed(1)}%` : '-');

/**
 * Three significant digits, or as many as show a difference of `stepNs`.
 * @param {number} ns
 * @param {number} [stepNs]
 */
function duration(ns, stepNs) {
  /** @type {[string, number][]} */
  const units = [['s', 1e9], ['ms', 1e6], ['µs', 1e3]];
  if (!stepNs && ns >= 599.5e9) units.unshift(ns < 7170e9 ? ['min', 6e10] : ['h', 3.6e12]);
  const [unit, size] = units.find(([, size]) => ns >= 0.9995 * size) ?? ['ns', 1];
  const usual = Number(ns / size < 9.995) + Number(ns / size < 99.95);
  const decimals = stepNs ? Math.ceil(Math.log10(size / stepNs) - 1e-9) : usual;
  return ns <= 0 ? '0' : `${(ns / size).toFixed(Math.max(0, Math.min(decimals, Math.log10(size))))} ${unit}`;
}

const PALETTE = ['#6fa8ea', '#f2a65a', '#6cc5a1', '#e98ba6', '#b59ce8', '#dcc659', '#6cc8dc', '#a9c86b', '#d9a38a'];
/** @param {number} index */
const colour = (index) => PALETTE[index] ?? `hsl(${(index * 137.5) % 360} 45% 68%)`;
/** @param {string} name a colour of the style sheet */
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** @param {number} index */
function swatch(index) {
  const square = element('span', 'swatch');
  square.style.background = colour(index);
  return square;
}

/**
 * Solid up to the fraction `own`, and light up to `total`.
 * @param {number} total @param {number} own @param {string} fill
 */
function bar(total, own, fill) {
  const parts = [own, total - own].map((fraction, index) => {
    const part = element('span', '');
    Object.assign(part.style, { width: `${100 * fraction}%`, background: fill, opacity: index ? 0.35 : 1 });
    return part;
  });
  return element('span', 'bar', ...parts);
}

/** @param {string} text @param {() => void} act @param {string} [label] */
function button(text, act, label) {
  const made = element('button', '', text);
  made.addEventListener('click', act);
  if (label) made.ariaLabel = made.title = label;
  return made;
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? 'dark' : 'light';
  dispatchEvent(new Event('theme'));
}

/** @param {string} title @param {string} facts @param {string[]} warnings */
function header(title, facts, warnings) {
  const preference = matchMedia('(prefers-color-scheme: dark)');
  preference.addEventListener('change', () => setTheme(preference.matches));
  setTheme(preference.matches);
  document.title = `${title} · ppamltracer`;
  const toggle = button('◐', () => setTheme(document.documentElement.dataset.theme !== 'dark'), 'Light or dark');
  document.body.append(
    element('header', '', element('h1', '', element('bdi', '', title)), element('span', 'faint', facts), toggle),
    ...warnings.map((warning) => element('p', 'warning', element('b', '', 'Warning: '), warning)),
  );
}

/**
 * Adds a section to the page.
 * @param {string} id @param {string} title @param {string} hint @param {...(Node | string)} controls
 */
function section(id, title, hint, ...controls) {
  const heading = [element('h2', '', title), element('span', 'faint', hint), element('span', 'controls', ...controls)];
  const made = element('section', '', element('div', 'heading', ...heading));
  made.id = id;
  return document.body.appendChild(made);
}

const tooltip = element('div', 'tooltip');
tooltip.role = 'tooltip';

/** @param {{clientX: number, clientY: number}} at @param {string[]} lines */
function showTip({ clientX, clientY }, lines) {
  tooltip.replaceChildren(...lines.filter(Boolean).map((line) => element('div', '', line)));
  document.body.append(tooltip);
  tooltip.style.left = '0';
  const { width, height } = tooltip.getBoundingClientRect();
  tooltip.style.left = `${Math.max(0, Math.min(clientX + 14, document.documentElement.clientWidth - width - 4))}px`;
  tooltip.style.top = `${clientY + 16 + height > innerHeight ? clientY - height - 8 : clientY + 16}px`;
}

const hideTip = () => tooltip.remove();

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => number | string} value what it is sorted by
 * @property {(row: Row) => (Node | string)[] | string} show
 * @property {boolean} [isText]
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 */
function sortableTable(columns, rows) {
  /** @param {Column<Row>} column */
  const classOf = (column) => (column.isText ? 'text' : '');
  const lines = rows.map((row) => {
    const cells = columns.map((column) => element('td', classOf(column), ...[column.show(row)].flat()));
    cells.filter((cell) => cell.className).forEach((cell) => (cell.title = cell.textContent ?? ''));
    return { row, line: element('tr', '', ...cells) };
  });
  const body = element('tbody', '', ...lines.map(({ line }) => line));
  const collator = new Intl.Collator(undefined, { numeric: true });
  const headings = columns.map((column) => {
    const heading = element('th', classOf(column), button(column.title, sort));
    function sort() {
      const isAscending = heading.ariaSort ? heading.ariaSort === 'descending' : Boolean(column.isText);
      headings.forEach((other) => other.removeAttribute('aria-sort'));
      heading.ariaSort = isAscending ? 'ascending' : 'descending';
      lines.sort((a, b) => {
        const [first, second] = (isAscending ? [a, b] : [b, a]).map(({ row }) => column.value(row));
        return typeof first === 'string' ? collator.compare(first, String(second)) : first - Number(second);
      });
      body.append(...lines.map(({ line }) => line));
    }
    return heading;
  });
  return element('div', 'scroller', element('table', '', element('thead', '', element('tr', '', ...headings)), body));
}
