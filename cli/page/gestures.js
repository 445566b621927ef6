// Zooming and panning by keys, wheel and touch, the same on the timeline and on every chart.
/* global button */
/* exported addGestures, zoomButtons */
'use strict';

/**
 * @typedef {object} Zoomable
 * @property {(factor: number, x?: number) => void} zoom around that pixel, or else the middle
 * @property {(pixels: number) => void} pan
 * @property {() => void} reset
 * @property {(event: PointerEvent) => void} tap
 * @property {(across: number, down: number) => void} step moves the cursor, for the arrow keys
 */

const TAP_PIXELS = 6;
const PAN_PIXELS = 120;
/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** @param {Zoomable} target @param {string} what */
const zoomButtons = (target, what) => [
  button('+', () => target.zoom(2), `Zoom in on ${what}`),
  button('−', () => target.zoom(0.5), `Zoom out of ${what}`),
  button('All', () => target.reset(), `All of ${what}`),
];

/** @param {HTMLElement} surface @param {Zoomable} target @param {string} label */
function addGestures(surface, target, label) {
  const keys = 'The arrows move between details, and pan with Shift; + and - zoom, and 0 shows all';
  Object.assign(surface, { tabIndex: 0, role: 'application', ariaLabel: `${label}. ${keys}` });
  surface.style.touchAction = 'pan-y';
  surface.addEventListener('dblclick', () => target.reset());
  surface.addEventListener('keydown', (event) => {
    const { key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === '+' || key === '=' || key === '-') target.zoom(key === '-' ? 0.5 : 2);
    else if (key === '0' || key === 'Home') target.reset();
    else if (key in ARROWS && event.shiftKey) target.pan(PAN_PIXELS * ARROWS[key][0]);
    else if (key in ARROWS) target.step(...ARROWS[key]);
    else return;
    event.preventDefault();
  });
  // A plain turn of the wheel is left to scroll the page. A pinch on a touchpad arrives with the control key.
  surface.addEventListener('wheel', (event) => {
    const { deltaX, deltaY, clientX } = event;
    const factor = Math.exp(-Math.max(-50, Math.min(deltaY, 50)) / 100);
    if (event.ctrlKey || event.metaKey) target.zoom(factor, clientX - surface.getBoundingClientRect().left);
    else if (event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) target.pan(deltaX || deltaY);
    else return;
    event.preventDefault();
  }, { passive: false });
  addTouch(surface, target);
}

/** @param {HTMLElement} surface @param {Zoomable} target */
function addTouch(surface, target) {
  /** Where each finger is. @type {Map<number, number>} */
  const fingers = new Map();
  let travel = 0;
  surface.addEventListener('pointerdown', ({ pointerType, pointerId, clientX }) => {
    if (pointerType !== 'touch') return;
    travel = fingers.size ? Infinity : 0;
    fingers.set(pointerId, clientX);
  });
  surface.addEventListener('pointermove', ({ pointerId, clientX }) => {
    const before = fingers.get(pointerId);
    if (before === undefined) return;
    const other = [...fingers].find(([id]) => id !== pointerId)?.[1];
    fingers.set(pointerId, clientX);
    travel += Math.abs(clientX - before);
    if (other !== undefined) {
      const [wasApart, apart] = [before, clientX].map((x) => Math.max(TAP_PIXELS, Math.abs(x - other)));
      target.zoom(apart / wasApart, other - surface.getBoundingClientRect().left);
    } else if (travel > TAP_PIXELS) {
      target.pan(before - clientX);
    }
  });
  surface.addEventListener('pointerup', (event) => fingers.delete(event.pointerId) && travel <= TAP_PIXELS && target.tap(event));
  surface.addEventListener('pointercancel', ({ pointerId }) => fingers.delete(pointerId));
}
