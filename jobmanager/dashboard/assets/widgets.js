// The pieces that every page is made of.

import { h, svg } from './dom.js';

// The title can take the focus, for when the element that had it is gone.
export const title = text => h('h1', { tabindex: -1 }, text);

export const card = (title, ...content) => h('section', { class: 'card' }, h('h2', {}, title), content);

export const empty = text => h('p', { class: 'empty' }, prose(text));

export const aside = (...text) => h('span', { class: 'muted' }, text);

export const badge = (label, tone = '') => h('span', { class: `badge ${tone}` }, label);

const stateTones = { RUNNING: 'good', PENDING: 'warn', RESTARTING: 'warn', FAILED: 'bad', FINISHED: 'done' };

// A job is green only if `weir why` finds nothing.
export function jobBadge({ state, concern }) {
  if (state === 'RUNNING' && concern) return concern.stuck ? badge('Stuck', 'bad') : badge('Held back', 'warn');
  return badge(state.charAt(0) + state.slice(1).toLowerCase(), concern?.stuck ? 'bad' : stateTones[state]);
}

export const jobLink = name => h('a', { href: `#/jobs/${encodeURIComponent(name)}` }, name);

export const notice = (tone, ...content) => h('div', { class: `notice ${tone}` }, content);

// Sets a command between backticks as code. Other backticks may be part of a user's key or record, so they stay.
export const prose = text => text.split(/`((?:weir|go) [^`\n]*)`/).map((part, i) => (i % 2 ? h('code', {}, part) : part));

// An error as a job reported it.
export const report = text => h('pre', {}, prose(text));

// Shows a feed's data, or why there is none.
export function fed({ data, error }, heading, show) {
  if (error) return card(heading, h('p', { class: 'padded error' }, prose(error.message)));
  return data ? show(data) : card(heading, empty('Loading…'));
}

// Rows of [label, text].
export const facts = rows => h('dl', { class: 'facts' }, rows.map(([label, text]) => [h('dt', {}, label), h('dd', {}, text)]));

export const tiles = figures =>
  h('dl', { class: 'tiles' }, Object.entries(figures).filter(([, value]) => value !== false).map(([label, value]) => h('div', {}, h('dt', {}, label), h('dd', {}, value))));

// A heading that starts with ">" is that of a column of numbers, and one with "*" that of long text. On a narrow
// screen each row becomes a block, and each cell shows its own heading.
export function table(headings, rows) {
  const columns = headings.map(heading => ({ class: { '>': 'number', '*': 'long' }[heading[0]], 'data-label': heading.replace(/^[>*]/, '') }));
  return h('div', { class: 'scroll' }, h('table', {},
    h('thead', {}, h('tr', {}, columns.map(column => h('th', { class: column.class }, column['data-label'])))),
    h('tbody', {}, rows.map(cells => h('tr', {}, cells.map((cell, i) => h('td', columns[i], cell)))))));
}

// A bar of stacked shares, each drawn in the colour of its name.
export function bar(shares, attributes = {}) {
  let x = 0;
  return svg('svg', { class: 'bar', 'aria-hidden': 'true', ...attributes },
    svg('rect', { class: 'track', width: '100%', height: '100%' }),
    Object.entries(shares).map(([name, share]) => {
      const part = svg('rect', { class: name, x: `${100 * x}%`, width: `${100 * share}%`, height: '100%' });
      x += share;
      return part;
    }));
}

export const legend = (...names) => h('span', { class: 'legend' }, names.map(name => h('span', { class: name }, name)));
