'use strict';

const globals = ['__dirname', '__filename', 'Buffer', 'console', 'performance', 'process', 'setTimeout', 'URL'];

module.exports = [
  { ignores: ['**/target/', '**/node_modules/'] },
  require('@eslint/js').configs.recommended,
  { languageOptions: { globals: Object.fromEntries(globals.map((name) => [name, 'readonly'])) } },
  { files: ['**/*.js'], languageOptions: { sourceType: 'commonjs' } },
];
