// Picks the page that the address names, and keeps it up to date.
//
// A page has a title, fetchData(signal), which fetches its data, and render(data), which returns its elements.

import { Refused, get, shareToken, takeToken } from './api.js';
import { h, patch } from './dom.js';
import { clock } from './format.js';
import { jobPage } from './job.js';
import { clusterPage, jobsPage } from './lists.js';
import { card, empty, notice, prose } from './widgets.js';

const refreshMillis = 1000;
const patienceMillis = 8000;

let visit = new AbortController();
// Who has signed in, as {name, role, includes}.
let caller;

const mayOperate = () => Boolean(caller?.includes.includes('operate'));

function frame(section, content) {
  const link = (name, href) => h('a', { href, 'aria-current': name === section && 'page' }, name);
  return [
    h('header', {}, h('nav', { 'aria-label': 'Main' },
      h('a', { class: 'brand', href: '#/' }, h('img', { src: 'icon.svg', alt: '' }), 'Weir'),
      link('Jobs', '#/'), link('Cluster', '#/cluster'),
      caller && h('span', { class: 'caller' }, `Signed in as ${caller.name}`, !mayOperate() && ', read-only'))),
    h('main', {}, content),
  ];
}

// Draws the page. If that removes the element that has the focus, the page's title gets it.
function show(elements) {
  const focused = document.activeElement;
  patch(document.getElementById('app'), elements);
  if (!focused.isConnected) document.querySelector('h1')?.focus({ preventScroll: true });
}

async function navigate() {
  takeToken();
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [, section, name, tab] = location.hash.split('/');
  const page = section === 'cluster' ? clusterPage : name ? jobPage(name, tab, { redraw, signal, mayOperate }) : jobsPage;
  const id = `page-${section ?? ''}-${name ?? ''}`;
  let data, fetched, error;
  document.title = `${page.title} · Weir`;
  document.querySelector('dialog').close();

  // Until another page is drawn, the old one's buttons must not act. A change of tab keeps the page, and the focus.
  const old = document.querySelector('.page');
  const leavesFocus = old && old.id !== id && old.contains(document.activeElement);
  if (old && old.id !== id) old.inert = true;

  function redraw() {
    if (signal.aborted) return;
    const content = error instanceof Refused ? card('Sign in', empty('Run `weir ui`, and open the link that it prints.')) : [
      h('div', { role: 'alert' }, error && notice('bad', prose(error.message), data && ` The page shows how things were at ${clock(fetched)} UTC.`)),
      h('div', { id, class: error ? 'page stale' : 'page' }, data && page.render(data)),
    ];
    show(frame(section === 'cluster' ? 'Cluster' : 'Jobs', content));
  }

  for (let first = true; !signal.aborted && !(error instanceof Refused); first = false) {
    if (!document.hidden || !data) {
      try {
        const limit = AbortSignal.any([signal, AbortSignal.timeout(patienceMillis)]);
        [data, caller] = await Promise.all([page.fetchData(limit), data ? caller : get('me', limit)]);
        [fetched, error] = [Date.now(), null];
      } catch (e) {
        error = e;
      }
      redraw();
      if (first && leavesFocus) document.querySelector('h1')?.focus();
    }
    await new Promise(resolve => setTimeout(resolve, refreshMillis));
  }
}

addEventListener('hashchange', navigate);
navigate();
shareToken(navigate);
