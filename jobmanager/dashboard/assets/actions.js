// The buttons that change a job. The JobManager says which actions the job would accept.

import { jobPath, post } from './api.js';
import { h } from './dom.js';
import { clock } from './format.js';
import { notice, prose, report } from './widgets.js';

// The latest action on each job, as {pending, tone, say}. It outlasts a change of tab.
// say(job) returns what to show, or false once that is no longer true of the job.
const latest = new Map();
let redraw;

// The dialog's own way out is not called Cancel, since that is an action on a job.
function ask(title, explanation, fields, confirm, then) {
  const dialog = document.querySelector('dialog');
  const onsubmit = event => {
    event.preventDefault();
    dialog.close();
    then();
  };
  dialog.replaceChildren(h('form', { onsubmit },
    h('h2', { id: 'question' }, title), explanation && h('p', {}, prose(explanation)), fields,
    h('div', { class: 'buttons' }, h('button', { type: 'button', onclick: () => dialog.close() }, 'Go back'), confirm)));
  dialog.showModal();
}

// Sends a request. done(answer, time) returns the `say` of its success. A later action, such as a cancel that
// ends a stop, takes the place of an earlier one.
async function perform(name, action, body, what, done) {
  const entry = { pending: true, tone: 'busy', say: job => !job.operation && `${what} has been asked for…` };
  latest.set(name, entry);
  redraw();
  try {
    const answer = await post(`${jobPath(name)}/${action}`, body);
    Object.assign(entry, { tone: 'good', say: done(answer, clock(Date.now())) });
  } catch (error) {
    const text = `${what} failed at ${clock(Date.now())} UTC. ${error.message}`;
    Object.assign(entry, { tone: 'bad', say: () => prose(text) });
  }
  entry.pending = false;
  redraw();
}

// For an action whose result the page shows anyway.
const silently = () => () => false;

function savepoint({ name }) {
  perform(name, 'savepoint', {}, 'The savepoint', (url, time) => () => [`Savepoint written at ${time} UTC to `, h('code', {}, url)]);
}

const scale = ({ parallelism, autoscale }) => (autoscale ? `It now autoscales from ${autoscale.min} to ${autoscale.max}.` : `Its parallelism is now ${parallelism}.`);

// The fields start empty, so that what is typed is all that they hold.
function rescale({ name, parallelism, autoscale, ended }) {
  const least = h('input', { id: 'least', type: 'number', min: 1, required: true });
  const most = h('input', { id: 'most', type: 'number', min: 1 });
  least.oninput = () => most.setAttribute('min', least.value);
  const now = autoscale ? `It autoscales from ${autoscale.min} to ${autoscale.max}, and is at ${parallelism} now.` : `Its parallelism is ${parallelism}.`;
  ask(`Rescale ${name}`, `${now} ${ended ? 'The change applies when it is resumed.' : 'It pauses at a checkpoint, and goes on with the same state.'}`,
    [h('label', {}, 'New parallelism', least), h('label', {}, 'Autoscale up to (empty turns autoscaling off)', most)],
    h('button', { class: 'primary' }, 'Rescale'),
    () => perform(name, 'rescale', { parallelism: least.valueAsNumber, maxParallelism: most.valueAsNumber || 0 }, 'The rescale',
      after => job => scale(job) === scale(after) && job.ended === after.ended && scale(job)));
}

function stop({ name, concern }) {
  const warning = concern?.stuck ? ' The job is stuck, so the stop will probably wait and then fail. Cancel ends the job at once.' : '';
  ask(`Stop ${name}?`, `The job ends at a savepoint, with all output up to there committed. You can resume it later.${warning}`,
    null, h('button', { class: 'danger' }, 'Stop'),
    () => perform(name, 'stop', {}, 'The stop', url => job => job.state === 'STOPPED' && job.savepoint === url && ['Stopped at ', h('code', {}, url)]));
}

function cancel({ name, ended }) {
  const explanation = ended
    ? 'This gives the job up, with any operation that is under way. Its checkpoints are kept, and you can still resume it.'
    : 'The job ends at once, with no new checkpoint. If you resume it, it goes on from its last checkpoint and reads the input since then again.';
  ask(`Cancel ${name}?`, explanation, null, h('button', { class: 'danger' }, 'Cancel the job'), () => perform(name, 'cancel', {}, 'The cancellation', silently));
}

function resume({ name }, { actions }) {
  const send = () => perform(name, 'resume', {}, 'The resumption', silently);
  if (!actions.includes('skip')) send();
  else ask(`Resume ${name} as it is?`, 'It will fail on the same record again, unless the cause was outside the job and is gone.', null, h('button', { class: 'primary' }, 'Resume'), send);
}

function skip({ name, failures }) {
  const { failure } = failures.at(-1);
  ask(`Resume ${name} without this record?`, 'The job goes on without it, and its output will lack whatever the record would have caused.',
    report(failure.message), h('button', { class: 'danger' }, 'Skip and resume'),
    () => perform(name, 'resume', { skip: [failure.skip] }, 'The resumption', silently));
}

// Checkpoint 0 stands for the one from before the last upgrade or edit.
function rollback({ name }, checkpoint = '0') {
  const page = location.hash;
  const confirm = preview => ask(`Roll ${name} back?`, null, report(preview.text), h('button', { class: 'danger' }, 'Roll back'),
    () => perform(name, 'rollback', { checkpoint: preview.checkpoint }, 'The rollback', (_, time) => () => `Rolled back to checkpoint ${preview.checkpoint} at ${time} UTC.`));
  perform(name, 'rollback-preview', { checkpoint }, 'A preview of the rollback', preview => {
    if (location.hash === page) confirm(preview);
    return silently();
  });
}

// A job's heading has the buttons that suit its state. One that the job would refuse now stays, so that it keeps the focus.
const headingButtons = [
  { id: 'skip', label: 'Skip the record', act: skip, suits: (_, actions) => actions.includes('skip') },
  { id: 'resume', label: 'Resume', act: resume, suits: job => job.ended && !job.ranToEnd },
  { id: 'savepoint', label: 'Take savepoint', act: savepoint, suits: job => !job.ended },
  { id: 'rescale', label: 'Rescale', act: rescale, suits: job => !job.ranToEnd },
  { id: 'rollback', label: 'Roll back', act: job => rollback(job), suits: job => job.rollbackPoints.length > 0 && !job.ranToEnd },
  { id: 'stop', label: 'Stop', act: stop, suits: job => !job.ended },
  { id: 'cancel', label: 'Cancel', act: cancel, suits: (_, actions) => actions.includes('cancel') },
];

export function actions(name, { redraw: redrawPage, mayOperate }) {
  redraw = redrawPage;
  const dismiss = () => {
    latest.delete(name);
    redraw();
  };
  function button(view, action, attributes, label, act) {
    const enabled = view.actions.includes(action) && (action === 'cancel' || !latest.get(name)?.pending);
    return h('button', { ...attributes, 'aria-disabled': !enabled && 'true', onclick: enabled ? act : null }, label);
  }
  return {
    buttons: view => mayOperate() && h('div', { class: 'buttons' }, headingButtons.filter(({ suits }) => suits(view.job, view.actions)).map(
      ({ id, label, act }, i) => button(view, id, { id, class: i === 0 && id !== 'cancel' && 'primary' }, label, () => act(view.job, view)))),
    rollbackButton: (view, checkpoint) => mayOperate() && !view.job.ranToEnd &&
      button(view, 'rollback', { class: 'small' }, 'Roll back to here', () => rollback(view.job, checkpoint)),
    outcome(job) {
      const { pending, tone, say } = latest.get(name) ?? {};
      const text = say?.(job);
      return text && notice(tone, !pending && h('button', { class: 'dismiss', 'aria-label': 'Dismiss', onclick: dismiss }, '×'), text);
    },
  };
}
