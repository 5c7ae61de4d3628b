// A chart of one figure over time.

import { h, svg } from './dom.js';
import { clock, most } from './format.js';

const tickMinutes = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360];
const maxTicks = 5;

// Rounds up to a value whose half is round too, in the greatest of the units that is not above it.
function ceiling(value, units) {
  if (value <= 0) return units[0];
  const unit = units.findLast(unit => unit <= value) ?? units[0];
  const power = 10 ** Math.floor(Math.log10(value / unit));
  return unit * power * [1, 2, 3, 4, 6, 8, 10].find(multiple => unit * power * multiple >= value);
}

// Returns the stretches of known values, each as [x, y] pairs in steps and in shares of the height.
function stretches(values, top) {
  const all = [];
  values.forEach((value, i) => {
    if (Number.isNaN(value)) return;
    const y = (1 - value / top).toFixed(4);
    if (i === 0 || Number.isNaN(values[i - 1])) all.push([[i, y]]);
    all.at(-1).push([i + 0.5, y]);
    if (Number.isNaN(values[i + 1] ?? NaN)) all.at(-1).push([i + 1, y]);
  });
  return all;
}

function ticks({ start, end }) {
  const every = 60000 * tickMinutes.find(minutes => (end - start) / (60000 * minutes) <= maxTicks);
  const margin = (end - start) / 20; // A label there would be cut off.
  const times = [];
  for (let time = Math.ceil((start + margin) / every) * every; time < end - margin; time += every) times.push(time);
  return times;
}

function plot(values, top, axis, events, at) {
  const x = time => `${(100 * (time - axis.start) / (axis.end - axis.start)).toFixed(2)}%`;
  const upright = (time, attributes, ...children) => svg('line', { x1: x(time), x2: x(time), y1: 0, y2: '100%', ...attributes }, children);
  const lines = stretches(values, top);
  return svg('svg', { 'aria-hidden': 'true' },
    ['0%', '50%', '100%'].map(y => svg('line', { class: 'grid', x1: 0, x2: '100%', y1: y, y2: y })),
    svg('svg', { viewBox: `0 0 ${values.length} 1`, preserveAspectRatio: 'none' },
      svg('path', { class: 'area', d: lines.map(points => `M${points[0][0]},1L${points.join('L')}V1Z`).join('') }),
      svg('path', { class: 'curve', d: lines.map(points => `M${points.join('L')}`).join('') })),
    svg('g', {}, events.map(event => upright(Date.parse(event.time), { class: `mark ${event.kind.toLowerCase()}` }, svg('title', {}, event.text)))),
    svg('g', {}, ticks(axis).map(time => svg('text', { x: x(time), y: '100%', dy: 16 }, clock(time).slice(0, 5)))),
    at !== undefined && upright(axis.start + (at + 0.5) * axis.step, { class: 'cursor' }));
}

// The pointer and the arrow keys both move the cursor.
function cursorHandlers(length, { at, move }) {
  const within = i => Math.min(Math.max(i, 0), length - 1);
  const onpointermove = ({ currentTarget, clientX }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    move(within(Math.floor(length * (clientX - left) / width)));
  };
  const onkeydown = event => {
    const from = at ?? length;
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, PageUp: from - 10, PageDown: from + 10, Home: 0, End: length }[event.key];
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    move(within(to));
  };
  const onpointerleave = event => event.pointerType === 'mouse' && move();
  return { onpointermove, onpointerdown: onpointermove, onkeydown, onpointerleave, onblur: () => move() };
}

// The figure has a name, what it means, format(value), its units and what to say if it has no values. The axis has
// start, end and step in milliseconds. The cursor has the step that it is at, if any, and move(step).
export function chart(figure, values, axis, events, cursor) {
  const known = values.filter(value => !Number.isNaN(value));
  const top = ceiling(most(known, value => value), figure.units);
  const at = cursor.at ?? values.findLastIndex(value => !Number.isNaN(value));
  const reading = Number.isNaN(values[at] ?? NaN) ? '–' : figure.format(values[at]);
  // The last step may have no sample yet, so the one before it also counts as now.
  const when = at >= 0 && (cursor.at !== undefined || at < values.length - 2) && `at ${clock(axis.start + at * axis.step)}`;
  const slider = { tabindex: 0, role: 'slider', 'aria-label': figure.name, 'aria-valuemax': values.length - 1, 'aria-valuenow': at, 'aria-valuetext': `${reading} ${when || 'now'}` };
  const label = value => h('span', {}, figure.format(value).replace('.0 ', ' '));
  return h('figure', { class: 'card chart' },
    h('figcaption', {}, h('strong', {}, figure.name), h('output', { 'aria-live': 'off' }, reading), h('span', {}, figure.meaning), h('span', {}, when)),
    known.length === 0 ? h('p', { class: 'empty' }, figure.absent) : h('div', { class: 'axes' },
      h('div', { class: 'scale', 'aria-hidden': 'true' }, label(top), label(top / 2), h('span', {}, '0')),
      h('div', { class: 'plot', ...slider, ...cursorHandlers(values.length, cursor) }, plot(values, top, axis, events, cursor.at))));
}
