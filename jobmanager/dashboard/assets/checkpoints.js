// The latest checkpoints, and where each subtask's time went in the chosen one.

import { h, svg } from './dom.js';
import { ago, between, bytes, chain, most, seconds, span, sum } from './format.js';
import { bar, card, empty, legend, table } from './widgets.js';

const phases = ['delay', 'alignment', 'freeze', 'upload'];

const idOf = checkpoint => checkpoint.barrier.checkpoint;

function timeline(all, shown, took, choose) {
  const longest = most(all, took) || 1;
  return h('div', { class: 'timeline' }, all.map(checkpoint => {
    const height = Math.max(100 * took(checkpoint) / longest, 3);
    const title = `Checkpoint ${idOf(checkpoint)}: ${span(took(checkpoint))}, ${bytes(checkpoint.stateBytes)}`;
    return h('button', { title, 'aria-pressed': String(checkpoint === shown), class: !checkpoint.completed && 'open', onclick: choose(checkpoint) },
      svg('svg', {}, svg('rect', { y: `${100 - height}%`, width: '100%', height: `${height}%`, rx: 2 })),
      idOf(checkpoint));
  }));
}

function subtasks(checkpoint, tasks) {
  const names = new Map(tasks.map(task => [task.number, chain(task)]));
  const inOrder = items => items.toSorted((a, b) => a.task - b.task || a.subtask - b.subtask);
  const longest = most(checkpoint.acks, ack => sum(phases, phase => seconds(ack[phase]))) || 1;
  const rows = [
    ...inOrder(checkpoint.missing).map(m => [names.get(m.task), m.subtask, 'not acknowledged yet', '', '', '', '', '', '']),
    ...inOrder(checkpoint.acks).map(ack => [
      names.get(ack.task), ack.subtask,
      bar(Object.fromEntries(phases.map(phase => [phase, seconds(ack[phase]) / longest])), { class: 'bar wide' }),
      ...phases.map(phase => span(seconds(ack[phase]))), bytes(ack.stateBytes), bytes(ack.uploadedBytes),
    ]),
  ];
  if (rows.length === 0) return empty('Only the latest checkpoints of a large job keep the figures of each subtask.');
  return table(['Task', '>Subtask', 'From the trigger', '>Barrier delay', '>Alignment', '>Freeze', '>Upload', '>Size', '>Uploaded'], rows);
}

function describe(checkpoint, now) {
  const stage = checkpoint.committed ? 'committed' : checkpoint.completed ? 'complete, not yet committed' : 'under way';
  return [checkpoint.barrier.kind.toLowerCase(), `triggered ${ago(checkpoint.triggered, now)}`, stage, bytes(checkpoint.stateBytes)].join(' · ');
}

export function checkpointsTab({ redraw }) {
  let chosen;
  const choose = checkpoint => () => {
    chosen = idOf(checkpoint);
    redraw();
  };
  return ({ job, tasks }) => {
    const all = job.inFlight ? [...job.history, job.inFlight] : job.history;
    if (all.length === 0) return card('Checkpoints', empty('This leader has taken no checkpoint of the job.'));
    const took = checkpoint => between(checkpoint.triggered, checkpoint.completed ?? job.now);
    const shown = all.find(checkpoint => idOf(checkpoint) === chosen) ?? job.history.at(-1) ?? job.inFlight;
    return [
      card(['Duration', h('span', { class: 'muted' }, `the longest took ${span(most(all, took))}`)], timeline(all, shown, took, choose)),
      card([`Checkpoint ${idOf(shown)}`, h('span', { class: 'muted' }, describe(shown, job.now)), legend(...phases)], subtasks(shown, tasks)),
      job.savepoint && card('Latest savepoint', h('p', { class: 'padded' }, h('code', {}, job.savepoint))),
    ];
  };
}
