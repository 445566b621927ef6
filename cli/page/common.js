// What all pages share. Text from a trace only ever becomes a text node.
/* exported pageData, count, counted, duration, fineDuration, size, percent, colour, themed, swatch, bar, header, section, button, showTip,
   hideTip, main, shape, signOfMoreColumns, part, visible, shortened, keepingFocus */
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

/** @param {string} tag @param {Record<string, string | number>} attributes @param {...(Element | string)} children */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, String(value)));
  made.append(...children);
  return made;
}

const main = /** @type {HTMLElement} */ (document.querySelector('main'));

/** A name in which blanks show, so that names that differ look different. @param {string} name */
function visible(name) {
  /** @param {string} letter */
  const escaped = (letter) => `\\u{${letter.codePointAt(0)?.toString(16)}}`;
  return name.replace(/[^\S ]|\xad/gu, escaped).replace(/^ +| +$| {2,}/g, (blanks) => '␣'.repeat(blanks.length)) || '""';
}

/** The middle goes, since long names tend to differ at their ends. @param {string} text @param {number} room in letters */
function shortened(text, room) {
  const letters = [...text];
  if (letters.length <= room) return text;
  const head = Math.floor((room - 1) / 2);
  return room < 3 ? '' : [...letters.slice(0, head), '…', ...letters.slice(head + 1 - Math.floor(room))].join('');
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
  // A step of 2.5 needs one more digit than a step of 2.
  const isHalved = stepNs && Math.abs(stepNs / 10 ** Math.floor(Math.log10(stepNs)) - 2.5) < 1e-6;
  const decimals = stepNs ? Math.ceil(Math.log10(size / stepNs) - 1e-9) + Number(isHalved) : usual;
  return ns <= 0 ? '0' : `${(ns / size).toFixed(Math.max(0, Math.min(decimals, Math.log10(size))))} ${unit}`;
}

/** A mean, or a time for each unit of work, may be under a nanosecond. @param {number} ns */
const fineDuration = (ns) => (ns > 0 && ns < 100 && !Number.isInteger(ns) ? `${ns.toPrecision(3)} ns` : duration(ns));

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

const darkPreference = matchMedia('(prefers-color-scheme: dark)');

/** Stores the reader's choice, if there is one, and returns the theme. @param {string} [choice] */
function rememberedTheme(choice) {
  try {
    if (choice) localStorage.setItem('ppamltracer theme', choice);
    choice = localStorage.getItem('ppamltracer theme') ?? undefined;
  } catch {
    // A notebook's frame has no storage.
  }
  return choice ?? (darkPreference.matches ? 'dark' : 'light');
}

/** @param {string} theme */
function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  dispatchEvent(new Event('theme'));
}

setTheme(rememberedTheme());
darkPreference.addEventListener('change', () => setTheme(rememberedTheme()));
addEventListener('beforeprint', () => setTheme('light'));
addEventListener('afterprint', () => setTheme(rememberedTheme()));

/** The page's part of this id, which is added at the end if it is new. @param {string} id @param {'div' | 'section'} tag */
function part(id, tag) {
  return document.getElementById(id) ?? main.appendChild(Object.assign(element(tag, ''), { id }));
}

/** Makes a change that may replace the focused element, and then focuses the one in its place. @param {() => void} change */
function keepingFocus(change) {
  const focused = document.activeElement;
  const id = focused?.closest('main > *')?.id;
  const candidates = () => [...(document.getElementById(id ?? '')?.querySelectorAll('button, [tabindex]') ?? [])];
  const index = focused ? candidates().indexOf(focused) : -1;
  change();
  if (index < 0 || document.activeElement === focused) return;
  const successor = focused?.isConnected ? focused : candidates()[index] ?? candidates().pop();
  /** @type {HTMLElement | undefined} */ (successor)?.focus({ preventScroll: true });
}

/** @param {string} title @param {string} facts @param {string[]} warnings */
function header(title, facts, warnings) {
  document.title = `${title} · ppamltracer`;
  const other = () => (document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark');
  const toggle = button('◐', () => setTheme(rememberedTheme(other())), 'Light or dark');
  part('top', 'div').replaceChildren(
    element('header', '', element('h1', '', element('bdi', '', title)), element('span', 'faint', facts), toggle),
    ...warnings.map((warning) => element('p', 'warning', element('b', '', 'Warning: '), warning)),
  );
}

/**
 * Adds a section to the page, or starts it anew.
 * @param {string} id @param {string} title @param {string} hint @param {...(Node | string)} controls
 */
function section(id, title, hint, ...controls) {
  const heading = [element('h2', '', title), element('span', 'faint', hint), element('span', 'controls', ...controls)];
  const made = part(id, 'section');
  made.replaceChildren(element('div', 'heading', ...heading));
  return made;
}

/** A line that shows only while the table in this frame is wider than the frame. @param {HTMLElement} frame */
function signOfMoreColumns(frame) {
  const sign = Object.assign(element('p', 'faint more-columns', 'Scroll sideways for more columns →'), { hidden: true });
  const observer = new ResizeObserver(() => requestAnimationFrame(() => (sign.hidden = frame.scrollWidth <= frame.clientWidth + 1)));
  [frame, ...frame.children].forEach((watched) => observer.observe(watched));
  return sign;
}

const tooltip = element('div', 'tooltip');
Object.assign(tooltip, { role: 'tooltip', ariaLive: 'polite' });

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
// Whatever it told of is no longer under it.
addEventListener('scroll', hideTip, { capture: true });
addEventListener('wheel', hideTip, { passive: true });

/** Such as `35.2 MB`. @param {number} bytes */
function size(bytes) {
  /** @type {[string, number, number][]} */
  const units = [['kB', 1e3, 999950], ['MB', 1e6, 999.95e6], ['GB', 1e9, 999.95e9]];
  const [unit, factor] = units.find(([, , limit]) => bytes < limit) ?? ['TB', 1e12];
  if (bytes < 1000) return bytes ? `${Math.round(bytes)} B` : '0';
  return `${(bytes / factor).toFixed(1)} ${unit}`;
}
