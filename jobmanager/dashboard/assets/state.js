// The state in a job's last checkpoint: its sizes, and what one key holds.

import { get, post } from './api.js';
import { h } from './dom.js';
import { bytes, count, most } from './format.js';
import { bar, card, empty, table } from './widgets.js';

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
      const next = await request.then(answer => () => show(answer), error => () => h('pre', { class: 'padded error' }, error.message));
      if (current === request) render = next;
      redraw();
    },
  };
}

function showEntries({ entries, more }) {
  if (entries.length === 0) return empty('No state holds anything for this key.');
  return [
    table(['State', 'Map key or index', 'Value', 'Expires'], entries.map(e => [e.state, h('pre', {}, e.mapKey || e.index), h('pre', {}, e.value), e.expires])),
    more && empty('There is more. `weir state get` prints it all.'),
  ];
}

function showSizes({ states }) {
  if (!states?.length) return empty('The job has no state.');
  const largest = most(states, state => state.bytes) || 1;
  return table(['State', 'Kind', 'Key', 'Value', '>Entries', '>Size', ''], states.map(s => [
    s.state, s.kind, h('pre', {}, s.key_type), h('pre', {}, s.value_type), count(s.entries), bytes(s.bytes), bar({ busy: s.bytes / largest }),
  ]));
}

export function stateTab({ path, redraw, signal }) {
  const lookup = inquiry(redraw, 'Give a string key as it is, and any other key as JSON.', showEntries);
  const sizes = inquiry(redraw, 'Measuring reads all of the last checkpoint.', showSizes);
  const onsubmit = event => {
    event.preventDefault();
    lookup.start(post(`${path}/lookup`, { key: event.target.elements.key.value }, signal));
  };
  return () => [
    card(['Look up a key', h('form', { class: 'buttons', onsubmit },
      h('input', { name: 'key', 'aria-label': 'Key', placeholder: 'Key', autocomplete: 'off' }), h('button', { id: 'lookup' }, 'Look up'))], lookup.render()),
    card(['Sizes', h('div', { class: 'buttons' },
      h('button', { id: 'measure', onclick: () => sizes.start(get(`${path}/state`, signal)) }, 'Measure'))], sizes.render()),
  ];
}
