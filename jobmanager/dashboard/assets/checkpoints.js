// The latest checkpoints, where each subtask's time went in the chosen one, and those that the job can go back to.

import { h, svg } from './dom.js';
import { between, bytes, chain, clock, instant, most, seconds, span, sum } from './format.js';
import { aside, bar, card, empty, legend, table } from './widgets.js';

const phases = ['delay', 'alignment', 'freeze', 'upload'];

const idOf = checkpoint => checkpoint.barrier.checkpoint;

function timeline(all, shown, took, choose) {
  const longest = most(all, took) || 1;
  return h('div', { class: 'timeline' }, all.toReversed().map(checkpoint => {
    const height = Math.max(100 * took(checkpoint) / longest, 3);
    const title = `Checkpoint ${idOf(checkpoint)} at ${clock(checkpoint.triggered)} UTC: ${span(took(checkpoint))}, ${bytes(checkpoint.stateBytes)}`;
    return h('button', { title, 'aria-label': title, 'aria-pressed': String(checkpoint === shown), class: !checkpoint.completed && 'open', onclick: choose(checkpoint) },
      svg('svg', {}, svg('rect', { y: `${100 - height}%`, width: '100%', height: `${height}%`, rx: 2 })),
      idOf(checkpoint), h('time', {}, clock(checkpoint.triggered)));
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
  return table(['Task', '>Subtask', '*From the trigger', '>Barrier delay', '>Alignment', '>Freeze', '>Upload', '>Size', '>Uploaded'], rows);
}

function describe(checkpoint) {
  const stage = checkpoint.committed ? 'committed' : checkpoint.completed ? 'complete, not yet committed' : 'under way';
  return [`triggered ${instant(checkpoint.triggered)} UTC`, stage, checkpoint.completed && bytes(checkpoint.stateBytes)].filter(Boolean).join(' · ');
}

function kept(view, controls) {
  const { retained, rollbackPoints } = view.job;
  const row = (checkpoint, why) => [
    idOf(checkpoint), instant(checkpoint.triggered), span(seconds(checkpoint.duration)), bytes(checkpoint.stateBytes), why,
    checkpoint !== retained.at(-1) && controls.rollbackButton(view, idOf(checkpoint)),
  ];
  const isPoint = checkpoint => rollbackPoints.some(point => idOf(point.checkpoint) === idOf(checkpoint));
  const rows = [
    ...rollbackPoints.map(point => row(point.checkpoint, `from before an ${point.change}, kept until ${instant(point.expires)} UTC`)),
    ...retained.filter(checkpoint => !isPoint(checkpoint)).map(checkpoint => row(checkpoint, checkpoint === retained.at(-1) && 'a restart goes on from here')),
  ];
  return card('Kept in storage', rows.length === 0
    ? empty('The job has completed no checkpoint yet.')
    : table(['Checkpoint', 'Triggered (UTC)', '>Took', '>Size', '*Note', '>'], rows.toReversed()));
}

export function checkpointsTab({ redraw, controls }) {
  let chosen;
  const choose = checkpoint => () => {
    chosen = idOf(checkpoint);
    redraw();
  };
  return view => {
    const { job, tasks } = view;
    const all = job.inFlight ? [...job.history, job.inFlight] : job.history;
    const took = checkpoint => between(checkpoint.triggered, checkpoint.completed ?? job.now);
    const latest = job.concern?.cause === 'barrier' ? all.at(-1) : job.history.at(-1) ?? job.inFlight;
    const shown = all.find(checkpoint => idOf(checkpoint) === chosen) ?? latest;
    return [
      shown && [
        card(['Latest checkpoints', aside(`newest first, in UTC · the longest took ${span(most(all, took))}`)], timeline(all, shown, took, choose)),
        card([`Checkpoint ${idOf(shown)}`, aside(describe(shown)), legend(...phases)], subtasks(shown, tasks)),
      ],
      kept(view, controls),
    ];
  };
}
