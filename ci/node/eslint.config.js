'use strict';

const globals = ['__dirname', '__filename', 'Buffer', 'console', 'performance', 'process', 'setTimeout', 'URL'];
const browserGlobals = [
  'addEventListener', 'devicePixelRatio', 'dispatchEvent', 'document', 'Event', 'getComputedStyle', 'innerHeight',
  'IntersectionObserver', 'matchMedia', 'ResizeObserver', 'clearTimeout', 'fetch', 'XMLHttpRequest',
  'history', 'localStorage', 'location',
  'requestAnimationFrame', 'scrollBy', 'URLSearchParams',
];
const readOnly = (names) => Object.fromEntries(names.map((name) => [name, 'readonly']));

module.exports = [
  { ignores: ['**/target/', '**/node_modules/', 'cli/page/uplot/'] },
  require('@eslint/js').configs.recommended,
  { languageOptions: { globals: readOnly(globals) } },
  { files: ['**/*.js'], languageOptions: { sourceType: 'commonjs' } },
  { files: ['cli/page/*.js'], languageOptions: { sourceType: 'script', globals: readOnly(browserGlobals) } },
];
