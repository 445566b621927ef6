// The phases of a report: their names and colours, and which of them the search and the choice mark.
/* global duration, element, button, colour, swatch, visible, view */
/* exported Phases */
'use strict';

/** A phase keeps its colour while a running trace changes their order. @type {Map<string, number>} */
const colourNumbers = new Map();

class Phases {
  /** @param {PhaseRow[]} rows The index after the last stands for all smaller phases. */
  constructor(rows) {
    /** @type {Map<string, number>} */
    this.indexes = new Map();
    this.labels = [...rows.map(({ name }) => name), 'smaller phases'].map((name, index) => {
      // Very long names arrive shortened, and an accent has two spellings.
      const plain = visible(name).normalize();
      const label = this.indexes.has(plain) ? `${plain} (${index + 1})` : plain;
      this.indexes.set(label, index);
      if (!colourNumbers.has(label)) colourNumbers.set(label, colourNumbers.size);
      return label;
    });
    this.rows = rows;
    this.folded = this.labels.map((label) => label.toLowerCase());
  }

  /** @param {number} phase @param {number} ns of its self time, which may be only a bound */
  selfTime(phase, ns) {
    return `${this.rows[phase]?.is_self_a_bound ? '<' : ''}${duration(ns)}`;
  }

  /** @param {number} phase */
  colourNumber(phase) {
    return colourNumbers.get(this.labels[phase]) ?? phase;
  }

  /** @param {number} phase */
  colour(phase) {
    return colour(this.colourNumber(phase));
  }

  /** Its index, or -1. */
  get chosen() {
    return this.indexes.get(view.get('phase')) ?? -1;
  }

  /** @param {number} phase */
  choose(phase) {
    // The chosen phase's section comes and goes, and what the reader is pointing at must stay in place.
    const used = document.activeElement?.closest('main > *');
    const before = used?.getBoundingClientRect().top ?? 0;
    view.set({ phase: phase in this.rows ? this.labels[phase] : '' });
    if (used) scrollBy(0, used.getBoundingClientRect().top - before);
  }

  /** Chooses it, and scrolls to what is shown of it. @param {number} phase */
  visit(phase) {
    this.choose(phase);
    document.getElementById('chosen')?.scrollIntoView({ block: 'nearest' });
  }

  /** Whether each has all the words of the search. */
  matches() {
    const words = view.get('find').toLowerCase().split(/\s+/);
    return this.folded.map((label) => words.every((word) => label.includes(word)));
  }

  /** Whether each is marked; `null` if nothing is searched for or chosen. */
  marks() {
    const [isSearch, { chosen }] = [Boolean(view.get('find').trim()), this];
    return isSearch || chosen >= 0 ? this.matches().map((matches, phase) => (isSearch && matches) || phase === chosen) : null;
  }

  /** Its name, as a button that chooses it. @param {number} phase */
  link(phase) {
    const link = button('', () => this.visit(phase));
    link.append(swatch(this.colourNumber(phase)), element('bdi', '', this.labels[phase]));
    Object.assign(link, { className: 'phase', ariaPressed: String(phase === this.chosen) });
    return link;
  }

  /** @template {{index: number}} Row @returns {Column<Row>} */
  column(title = 'phase') {
    return { title, isText: true, value: (row) => this.labels[row.index], show: (row) => [this.link(row.index)] };
  }

  markLinks() {
    const chosen = this.labels[this.chosen];
    document.querySelectorAll('button.phase').forEach((link) => (link.ariaPressed = String(link.textContent === chosen)));
  }
}
