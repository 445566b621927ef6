// What the page of `ppamltracer view` asks its server for.
/* global element, main */
/* exported ask, askAtOnce, followTrace */
'use strict';

const POLL_MS = 1000;
const serverFault = element('p', 'warning');
serverFault.role = 'alert';

/** `null` if the server has nothing to say, or is gone. @param {(string | number)[]} path @returns {Promise<any>} */
async function ask(...path) {
  try {
    const response = await fetch(path.join('/'));
    if (!response.ok) throw new Error(await response.text());
    serverFault.remove();
    return await response.json();
  } catch (error) {
    serverFault.textContent = `ppamltracer view does not answer, so the timeline cannot be zoomed (${/** @type {Error} */ (error).message}).`;
    main.before(serverFault);
    return null;
  }
}

/** The same for printing, which does not wait for a promise. @param {(string | number)[]} path @returns {any} */
function askAtOnce(...path) {
  const request = new XMLHttpRequest();
  try {
    request.open('GET', path.join('/'), false);
    request.send();
    return JSON.parse(request.responseText);
  } catch {
    return null;
  }
}

/** Shows each later version of the report. @param {number} version @param {(report: ReportData) => void} show */
async function followTrace(version, show) {
  for (;;) {
    await new Promise((done) => setTimeout(done, POLL_MS));
    const report = await ask('report', version);
    // Replacing a button under a finger would lose the click.
    if (!report || main.matches(':active')) continue;
    version = report.version;
    show(report);
  }
}
