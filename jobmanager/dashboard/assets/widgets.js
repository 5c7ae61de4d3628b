// The pieces that every page is made of.

import { h, svg } from './dom.js';

export const card = (title, ...content) => h('section', { class: 'card' }, h('h2', {}, title), content);

export const empty = text => h('p', { class: 'empty' }, prose(text));

export const badge = state => h('span', { class: `badge ${state.toLowerCase()}` }, state.toLowerCase());

export const jobLink = name => h('a', { href: `#/jobs/${encodeURIComponent(name)}` }, name);

export const notice = (tone, ...content) => h('div', { class: `notice ${tone}`, role: 'status' }, content);

// Sets what stands between backticks as code.
export const prose = text => text.split('`').map((part, i) => (i % 2 ? h('code', {}, part) : part));

export const tiles = figures =>
  h('dl', { class: 'tiles' }, Object.entries(figures).map(([label, value]) => h('div', {}, h('dt', {}, label), h('dd', {}, value))));

// A heading that starts with ">" is that of a column of numbers.
export function table(headings, rows) {
  const align = i => ({ class: headings[i].startsWith('>') && 'number' });
  return h('div', { class: 'scroll' }, h('table', {},
    h('thead', {}, h('tr', {}, headings.map((heading, i) => h('th', align(i), heading.replace('>', ''))))),
    h('tbody', {}, rows.map(cells => h('tr', {}, cells.map((cell, i) => h('td', align(i), cell)))))));
}

// A bar of stacked shares, each drawn in the colour of its name.
export function bar(shares, attributes = {}) {
  let x = 0;
  return svg('svg', { class: 'bar', ...attributes },
    svg('rect', { class: 'track', width: '100%', height: '100%' }),
    Object.entries(shares).map(([name, share]) => {
      const part = svg('rect', { class: name, x: `${100 * x}%`, width: `${100 * share}%`, height: '100%' });
      x += share;
      return part;
    }));
}

export const legend = (...names) => h('span', { class: 'legend' }, names.map(name => h('span', { class: name }, name)));
