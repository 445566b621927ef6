// What the reader has searched for, chosen and zoomed to. The address holds it, so that it can be sent to a colleague.
/* exported view */
'use strict';

/** @typedef {'find' | 'phase' | 'sort' | 'from' | 'to' | 'top' | 'call' | 'frame'} ViewKey */

class View {
  state = new URLSearchParams(location.hash.slice(1));
  /** By the part of the page that listens. @type {Map<string, {keys: ViewKey[], act: () => void}>} */
  listeners = new Map();
  saving = 0;

  constructor() {
    addEventListener('hashchange', () => this.become(new URLSearchParams(location.hash.slice(1))));
  }

  /** @param {ViewKey} key */
  get(key) {
    return this.state.get(key) ?? '';
  }

  /** An empty value removes its key. @param {Partial<Record<ViewKey, string>>} changes */
  set(changes) {
    const next = new URLSearchParams(this.state);
    Object.entries(changes).forEach(([key, value]) => (value ? next.set(key, value) : next.delete(key)));
    this.become(next);
    // Browsers refuse many changes of the address in a row, and a notebook's frame has none.
    clearTimeout(this.saving);
    if (location.protocol !== 'about:') this.saving = setTimeout(() => history.replaceState(null, '', `#${this.state}`), 150);
  }

  /** @param {URLSearchParams} next */
  become(next) {
    const before = this.state;
    this.state = next;
    for (const { keys, act } of [...this.listeners.values()]) {
      if (keys.some((key) => before.get(key) !== next.get(key))) act();
    }
  }

  /** Acts now, and whenever one of the keys changes. @param {string} owner @param {ViewKey[]} keys @param {() => void} act */
  follow(owner, keys, act) {
    this.listeners.set(owner, { keys, act });
    act();
  }
}

const view = new View();
