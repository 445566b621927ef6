'use strict';

const { readFileSync } = require('node:fs');
const { Tracer } = require('ppamltracer');

let tracer;
try {
  tracer = new Tracer();
} catch (error) {
  console.error(error.message);
  process.exit(error.code === 'ERR_TRACER_OPEN' ? 3 : 1);
}

const spans = [];
for (const line of readFileSync(0, 'utf8').split('\n').filter(Boolean)) {
  const [operation, hexName, number, kind, hexText] = line.split(' ');
  const [name, text] = [hexName, hexText].map((field) => Buffer.from(field.slice(1), 'hex').toString());
  const values = kind === 'none' ? undefined : { key: { int: BigInt, float: Number, text: String }[kind](text) };
  const start = 10n ** 18n;
  try {
    ({
      start: () => tracer.createPhase(name).start(values),
      stop: () => tracer.createPhase(name).stop(values),
      begin: () => spans.push(tracer.createPhase(name).begin(values, 'spans')),
      end: () => spans[number].end(values),
      record: () => tracer.createPhase(name).record(start, start + BigInt(number), { lane: 'past', clock: 'epoch', values }),
      sample: () => tracer.createCounter(name).sample(Number(text)),
      lane: () => tracer.nameLane(name),
    })[operation]();
    console.log('ok');
  } catch (error) {
    console.log(error.code === 'ERR_TRACER_ARGUMENT' ? 'error' : error);
  }
}
tracer.close();
