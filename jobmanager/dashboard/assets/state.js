// The state in a job's last checkpoint: its sizes, and what one key holds.

import { get, post } from './api.js';
import { h } from './dom.js';
import { bytes, count, instant, most } from './format.js';
import { bar, card, empty, prose, table } from './widgets.js';

// A request that the user starts. Only the latest one's answer is shown.
function inquiry(redraw, idle, show) {
  let render = () => empty(idle);
  let current;
  return {
    render: () => render(),
    async start(request) {
      current = request;
      render = () => empty('Reading the last checkpoint…');
      redraw();
      const next = await request.then(answer => () => show(answer), error => () => h('p', { class: 'padded error' }, prose(error.message)));
      if (current === request) render = next;
      redraw();
    },
  };
}

const caption = (what, { checkpoint, taken }) => h('p', { class: 'caption' }, what, ` in checkpoint ${checkpoint}, of ${instant(taken)} UTC`);

function showEntries(found) {
  const rows = found.entries.map(e => [e.state, (e.mapKey || e.index != null) && h('pre', {}, e.mapKey || e.index), h('pre', {}, e.value), e.expires]);
  return [
    caption(['The key ', h('code', {}, JSON.stringify(found.key))], found),
    rows.length === 0 ? empty('No state holds anything for this key.') : table(['State', '*Map key or index', '*Value', 'Expires'], rows),
    found.more && empty('There is more. `weir state get` prints it all.'),
  ];
}

function showSizes(summary) {
  const largest = most(summary.states, state => state.bytes) || 1;
  const type = text => text && h('pre', {}, text);
  const rows = summary.states.map(s => [s.state, s.kind, type(s.key_type), type(s.value_type), count(s.entries), bytes(s.bytes), bar({ busy: s.bytes / largest })]);
  return [
    caption('The live entries', summary),
    rows.length === 0 ? empty('The job has no state.') : table(['State', 'Kind', '*Key type', '*Value type', '>Entries', '>Size', ''], rows),
  ];
}

export function stateTab({ path, redraw, signal, mayOperate }) {
  const lookup = inquiry(redraw, 'Give a string key as it is, and any other key as JSON.', showEntries);
  const sizes = inquiry(redraw, 'Measuring reads all of the last checkpoint.', showSizes);
  const onsubmit = event => {
    event.preventDefault();
    const key = event.target.elements.key.value;
    lookup.start(post(`${path}/lookup`, { key }, signal).then(found => ({ key, ...found })));
  };
  return () => [
    mayOperate() && card(['Look up a key', h('form', { class: 'buttons', onsubmit },
      h('input', { name: 'key', 'aria-label': 'Key', placeholder: 'Key', autocomplete: 'off' }), h('button', { id: 'lookup' }, 'Look up'))], lookup.render()),
    card(['Sizes', h('div', { class: 'buttons' },
      h('button', { id: 'measure', onclick: () => sizes.start(get(`${path}/state`, signal)) }, 'Measure'))], sizes.render()),
  ];
}
