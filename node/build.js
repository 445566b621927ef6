'use strict';
// Builds the native library with cargo, and puts it where index.js looks.

const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');

const root = path.dirname(__dirname);
execFileSync('cargo', ['build', '--quiet', '--release', '--locked', '-p', 'ppamltracer-node'], { cwd: root, stdio: 'inherit' });

const target = path.resolve(root, process.env.CARGO_TARGET_DIR ?? 'target');
const suffix = process.platform === 'darwin' ? 'dylib' : 'so';
const built = path.join(target, 'release', process.platform === 'win32' ? 'ppamltracer_node.dll' : `libppamltracer_node.${suffix}`);
const installed = path.join(__dirname, 'native', `${process.platform}-${process.arch}.node`);
fs.mkdirSync(path.dirname(installed), { recursive: true });
// Writing over a library that some process has loaded would crash that process.
fs.rmSync(installed, { force: true });
fs.copyFileSync(built, installed);
fs.copyFileSync(path.join(root, 'LICENSE'), path.join(__dirname, 'LICENSE'));
