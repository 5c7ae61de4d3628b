// The buttons that change a job.

import { jobPath, post } from './api.js';
import { h } from './dom.js';
import { notice, prose } from './widgets.js';

// The latest action on each job, as {pending, tone, text}. It outlasts a change of tab.
const latest = new Map();
let redraw;

function ask(title, explanation, field, confirm, then) {
  const dialog = document.querySelector('dialog');
  const onsubmit = event => {
    event.preventDefault();
    dialog.close();
    then();
  };
  dialog.replaceChildren(h('form', { onsubmit },
    h('h2', {}, title), h('p', {}, prose(explanation)), field,
    h('div', { class: 'buttons' }, h('button', { type: 'button', onclick: () => dialog.close() }, 'Cancel'), confirm)));
  dialog.showModal();
}

async function perform(name, action, body, doing, done) {
  latest.set(name, { pending: true, tone: '', text: doing });
  redraw();
  try {
    latest.set(name, { tone: 'good', text: done(await post(`${jobPath(name)}/${action}`, body)) });
  } catch (error) {
    latest.set(name, { tone: 'bad', text: error.message });
  }
  redraw();
}

function savepoint({ name }) {
  perform(name, 'savepoint', {}, 'Taking a savepoint…', url => ['Savepoint written to ', h('code', {}, url)]);
}

function rescale({ name, parallelism }) {
  const input = h('input', { type: 'number', min: 1, required: true, value: parallelism });
  ask(`Rescale ${name}`, 'The job pauses at a checkpoint, and goes on with the same state.',
    h('label', {}, 'Parallelism', input), h('button', { class: 'primary' }, 'Rescale'),
    () => perform(name, 'rescale', { parallelism: input.valueAsNumber }, 'Rescaling…', job => `Its parallelism is now ${job.parallelism}.`));
}

function stop({ name }) {
  ask(`Stop ${name}?`, `The job ends at a savepoint, with all output up to there committed. \`weir resume ${name}\` starts it again.`,
    null, h('button', { class: 'danger' }, 'Stop'),
    () => perform(name, 'stop', {}, 'Stopping…', url => ['Stopped at ', h('code', {}, url)]));
}

export function actions(name, redrawPage) {
  redraw = redrawPage;
  const dismiss = () => {
    latest.delete(name);
    redraw();
  };
  return {
    buttons(job) {
      const disabled = Boolean(job.ended || latest.get(name)?.pending);
      return h('div', { class: 'buttons' },
        h('button', { id: 'savepoint', class: 'primary', disabled, onclick: () => savepoint(job) }, 'Take savepoint'),
        h('button', { id: 'rescale', disabled, onclick: () => rescale(job) }, 'Rescale'),
        h('button', { id: 'stop', disabled, onclick: () => stop(job) }, 'Stop'));
    },
    outcome() {
      const { pending, tone, text } = latest.get(name) ?? {};
      return text && notice(tone, !pending && h('button', { class: 'dismiss', 'aria-label': 'Dismiss', onclick: dismiss }, '×'), text);
    },
  };
}
