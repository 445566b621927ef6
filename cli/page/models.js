// Each model's gradient, by line and by variable.
/* global element, part, section, sortableTable, sourceTable, textColumn, placeOf, duration, percent */
/* exported addModels */
'use strict';

/**
 * @typedef {Placed & {gradient_ns: number}} VariableRow
 * @typedef {{title: string, headings: string[], rows: SourceRow[], variables: VariableRow[], sum_ns: number, method: string}} Model
 */

/** @param {Model} model */
function variablesTable({ variables, sum_ns: sumNs }) {
  /** @type {Column<VariableRow>[]} */
  const columns = [
    textColumn('variable', (row) => row.name),
    { title: 'line', isText: true, value: placeOf, show: placeOf },
    { title: 'gradient', value: (row) => row.gradient_ns, show: (row) => duration(row.gradient_ns) },
    { title: 'share', value: (row) => row.gradient_ns, show: (row) => percent(row.gradient_ns, sumNs) },
  ];
  return sortableTable(columns, variables);
}

/** @param {Model[]} models */
function addModels(models) {
  if (!models.length) {
    document.getElementById('models')?.remove();
    return;
  }
  const parts = models.flatMap((model) => [
    element('p', '', `${model.title}.`),
    ...(model.variables.length ? [variablesTable(model)] : []),
    ...(model.rows.length ? [sourceTable(model.headings, model.rows)] : []),
    element('p', 'faint', model.method),
  ]);
  const made = section('models', 'The model by line', '');
  made.append(...parts);
  // On a live page the models come last of all, but they belong under the answer.
  if (made.previousElementSibling?.id !== 'answer') part('answer', 'section').after(made);
}
