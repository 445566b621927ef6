// The answer that the page opens with, and each finding's picture.
/* global element, part, colour, swatch, shape, shortened, visible */
/* exported addAnswer */
'use strict';

/**
 * @typedef {{kind: 'pair', labels: [string, string], x: number[], y: number[], divergent: number[]}} PairPicture
 * @typedef {{kind: 'traces', label: string, chains: number[][]}} TracesPicture
 * @typedef {object} Finding
 * @property {string} kind
 * @property {boolean} casts_doubt
 * @property {string} message
 * @property {string} remedy
 * @property {string[]} code
 * @property {string | null} check
 * @property {PairPicture | TracesPicture | null} picture
 * @typedef {{headline: string | null, fits: string[][], findings: Finding[], verdict: string | null}} Answer
 */

const FIGURE = { width: 320, height: 210, left: 24, bottom: 22, gap: 6 };

/** Maps the range of these values to the pixels between two others. @param {number[]} values @param {number} from @param {number} to */
function scaleOf(values, from, to) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  return (/** @type {number} */ value) => (most > least ? from + ((to - from) * (value - least)) / (most - least) : (from + to) / 2);
}

/** The axes have no numbers, since the draws are standardised.
 * @param {[string, string]} labels @param {Element[]} marks @param {(Node | string)[]} caption */
function pictureFigure([across, down], marks, caption) {
  const { width, height, left, bottom } = FIGURE;
  const text = { 'text-anchor': 'middle', fill: 'var(--faint)', 'font-size': 12 };
  const plot = shape(
    'svg',
    { width, height, role: 'img', 'aria-label': `${down} against ${across}` },
    shape('path', { d: `M${left} 0V${height - bottom}H${width}`, fill: 'none', stroke: 'var(--faint)' }),
    shape('text', { ...text, x: (left + width) / 2, y: height - 6 }, shortened(visible(across), 40)),
    shape('text', { ...text, transform: `translate(14 ${(height - bottom) / 2}) rotate(-90)` }, shortened(visible(down), 26)),
    ...marks,
  );
  return element('figure', '', plot, element('figcaption', 'faint', ...caption));
}

/** @param {PairPicture} picture */
function pairFigure({ labels, x: xs, y: ys, divergent }) {
  const { width, height, left, bottom, gap } = FIGURE;
  const [x, y] = [scaleOf(xs, left + gap, width - gap), scaleOf(ys, height - bottom - gap, gap)];
  /** @param {number} at @param {Record<string, string | number>} look */
  const dot = (at, look) => shape('circle', { cx: x(xs[at]), cy: y(ys[at]), ...look });
  const marks = [
    ...xs.map((_, at) => dot(at, { r: 1.8, fill: 'var(--accent)', opacity: 0.35 })),
    ...divergent.filter((at) => at in xs).map((at) => dot(at, { r: 2.6, fill: 'var(--bad)', class: 'divergent' })),
  ];
  const red = divergent.length ? ' The larger, red ones are where divergent trajectories began or ended.' : '';
  return pictureFigure(labels, marks, [`${xs.length} draws, standardised.${red}`]);
}

/** @param {TracesPicture} picture */
function tracesFigure({ label, chains }) {
  const { width, height, left, bottom, gap } = FIGURE;
  const y = scaleOf(chains.flat(), height - bottom - gap, gap);
  const marks = chains.map((chain, index) => {
    const x = scaleOf([0, chain.length - 1], left + gap, width - gap);
    const points = chain.map((value, at) => `${x(at)},${y(value)}`).join(' ');
    return shape('polyline', { points, fill: 'none', stroke: colour(index), 'stroke-width': 1.3 });
  });
  return pictureFigure(['draw', label], marks, [...chains.map((_, index) => swatch(index)), 'The chains in order, thinned and standardised.']);
}

/** @param {Finding} finding */
function findingCard({ kind, casts_doubt: castsDoubt, message, remedy, code, check, picture }) {
  /** @param {string[]} lines */
  const block = (lines) => (lines.length ? [element('pre', '', lines.join('\n'))] : []);
  const words = element(
    'div',
    '',
    element('h3', castsDoubt ? 'slower' : '', kind),
    element('p', '', message),
    element('p', '', element('b', '', 'Try: '), remedy),
    ...block(code),
    ...(check ? [element('p', '', element('b', '', 'Check:')), ...block([check])] : []),
  );
  const figures = picture ? [picture.kind === 'pair' ? pairFigure(picture) : tracesFigure(picture)] : [];
  return element('div', 'card frame finding', words, ...figures);
}

/** @param {Answer | null} answer */
function addAnswer(answer) {
  const made = Object.assign(part('answer', 'section'), { hidden: !answer });
  // Drawing it anew would drop the reader's selection, as when copying a remedy while the program runs.
  const findings = JSON.stringify(answer?.findings);
  const cards = made.dataset.findings === findings ? made.querySelector('.findings') : null;
  if (!answer) return;
  made.dataset.findings = findings;
  const sentences = element(
    'div',
    'sentences',
    ...(answer.headline ? [element('h2', '', answer.headline)] : []),
    ...answer.fits.map((fit) => element('p', '', ...fit.flatMap((sentence) => [sentence, element('br', '')]))),
    ...(answer.verdict ? [element('p', 'faster', answer.verdict)] : []),
  );
  if (cards) made.firstElementChild?.replaceWith(sentences);
  else made.replaceChildren(sentences, element('div', 'findings', ...answer.findings.map(findingCard)));
}
