// The live graph of a job's tasks, and the subtasks of the chosen one.

import { h, svg } from './dom.js';
import { chain, count, most, percent, rate, sum, watermark } from './format.js';
import { aside, bar, card, empty, legend, table } from './widgets.js';

const box = { width: 236, height: 122, gapX: 116, gapY: 22, margin: 16 };

// Puts each task one column after the furthest of those that feed it, which come first in the list.
function layOut(tasks) {
  const columns = [];
  const places = new Map();
  for (const task of tasks) {
    const column = most(task.inputs, input => places.get(input.from).column + 1);
    (columns[column] ??= []).push(task);
    places.set(task.number, { column, row: columns[column].length - 1 });
  }
  const rows = most(columns, column => column.length);
  for (const place of places.values()) {
    place.x = box.margin + place.column * (box.width + box.gapX);
    place.y = box.margin + (place.row + (rows - columns[place.column].length) / 2) * (box.height + box.gapY);
  }
  return {
    places,
    width: 2 * box.margin + columns.length * (box.width + box.gapX) - box.gapX,
    height: 2 * box.margin + rows * (box.height + box.gapY) - box.gapY,
  };
}

function edge(from, to, routing, flowing) {
  const [x1, y1, x2, y2] = [from.x + box.width, from.y + box.height / 2, to.x, to.y + box.height / 2];
  const middle = x2 - box.gapX / 2;
  return svg('g', { class: flowing ? 'edge flowing' : 'edge' },
    svg('path', { d: `M${x1} ${y1}H${x2 - box.gapX}C${middle} ${y1} ${middle} ${y2} ${x2 - 7} ${y2}` }),
    svg('polygon', { points: `${x2 - 8},${y2 - 4} ${x2},${y2} ${x2 - 8},${y2 + 4}` }),
    svg('text', { x: middle, y: (y1 + y2) / 2 - (y1 === y2 ? 8 : -4) }, routing.toLowerCase()));
}

function leastWatermark({ subtasks }) {
  const marks = subtasks.map(subtask => subtask.stats.watermarkMicros);
  return marks.length === 0 || marks.includes(undefined) ? null : Math.min(...marks);
}

function node(task, { x, y }, classes, onclick) {
  const occupied = subtask => subtask.busy + subtask.backpressured;
  const { busy = 0, backpressured = 0 } = task.subtasks.toSorted((a, b) => occupied(b) - occupied(a))[0] ?? {};
  const line = (label, value) => h('span', { class: 'line' }, h('span', { class: 'muted' }, label), h('span', {}, value));
  return svg('foreignObject', { x, y, width: box.width, height: box.height },
    h('button', { class: `node ${classes}`, title: chain(task), 'aria-pressed': String(classes.includes('chosen')), onclick },
      h('strong', {}, chain(task)),
      line('Records', rate(sum(task.subtasks, subtask => subtask.in))),
      line('Watermark', watermark(leastWatermark(task))),
      backpressured > busy ? line('Backpressured', percent(backpressured)) : line('Busy', percent(busy)),
      bar({ busy, backpressured })));
}

function remarks({ stats }) {
  return [
    stats.held && 'waits for a table',
    stats.hotKeyShare >= 0.25 && `key ${stats.hotKey} has ${percent(stats.hotKeyShare)}`,
    stats.slowestSplit && `slowest split ${stats.slowestSplit}`,
    ...stats.counters.map(counter => `${counter.name} ${count(counter.value)}`),
  ].filter(Boolean).join(' · ');
}

function details(task) {
  const sites = task.operators.map(operator => `${operator.kind} at ${operator.site}`).join(', ');
  return card([chain(task), aside(sites)], task.subtasks.length === 0 ? empty('No subtask has reported.') : table(
    ['>Subtask', 'TaskManager', '>In', '>Out', '>Total in', '>Busy', '>Backpressured', 'Load', 'Watermark (UTC)', '*Notes'],
    task.subtasks.map(s => [
      s.stats.subtask, s.taskmanager, rate(s.in), rate(s.out), count(s.stats.recordsIn), percent(s.busy), percent(s.backpressured),
      bar({ busy: s.busy, backpressured: s.backpressured }), watermark(s.stats.watermarkMicros), remarks(s),
    ])));
}

export function graphTab({ redraw }) {
  let chosen;
  return ({ tasks, why }) => {
    if (tasks.length === 0) return card('Graph', empty('The graph appears once a TaskManager has planned the job.'));
    const blamed = task => why.findings.some(finding => task.operators.some(operator => finding.operators?.includes(operator.id)));
    const shown = tasks.find(task => task.number === chosen) ?? tasks.find(blamed) ?? tasks[0];
    const choose = task => () => {
      chosen = task.number;
      redraw();
    };
    const { places, width, height } = layOut(tasks);
    const sends = number => tasks.find(task => task.number === number).subtasks.some(subtask => subtask.out > 0);
    return [
      card(['Graph', legend('busy', 'backpressured', 'idle')], h('div', { class: 'scroll canvas' }, svg('svg', { width, height },
        tasks.map(task => task.inputs.map(input => edge(places.get(input.from), places.get(task.number), input.routing, sends(input.from)))),
        tasks.map(task => node(task, places.get(task.number), `${task === shown ? 'chosen' : ''} ${blamed(task) ? 'blamed' : ''}`, choose(task)))))),
      details(shown),
    ];
  };
}
