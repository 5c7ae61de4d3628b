// Picks the page that the address names, and keeps it up to date.
//
// A page has a title, fetchData(signal), which fetches its data, and render(data), which returns its elements.

import { Refused, takeToken } from './api.js';
import { h, patch } from './dom.js';
import { jobPage } from './job.js';
import { clusterPage, jobsPage } from './overview.js';
import { card, empty, notice, prose } from './widgets.js';

const refreshMillis = 1000;
const patienceMillis = 8000;

let visit = new AbortController();

function frame(section, content) {
  const link = (name, href) => h('a', { href, 'aria-current': name === section && 'page' }, name);
  return [
    h('header', {}, h('nav', {},
      h('a', { class: 'brand', href: '#/' }, h('img', { src: 'icon.svg', alt: '' }), 'Weir'),
      link('Jobs', '#/'), link('Cluster', '#/cluster'))),
    h('main', {}, content),
  ];
}

async function navigate() {
  takeToken();
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [, section, name, tab] = location.hash.split('/');
  let data, error;
  // Until the new page is drawn, the old one's buttons must not act.
  document.querySelector('main')?.setAttribute('inert', '');

  function draw() {
    if (signal.aborted) return;
    const content = error instanceof Refused
      ? card('Sign in', empty('Run `weir ui`, and open the link that it prints.'))
      : [h('div', {}, error && notice('bad', prose(error.message))), h('div', { class: error ? 'page stale' : 'page' }, data && page.render(data))];
    patch(document.getElementById('app'), frame(section === 'cluster' ? 'Cluster' : 'Jobs', content));
  }

  const page = section === 'cluster' ? clusterPage : name ? jobPage(name, tab, draw, signal) : jobsPage;
  document.title = `${page.title} · Weir`;
  while (!signal.aborted && !(error instanceof Refused)) {
    if (!document.hidden || !data) {
      try {
        data = await page.fetchData(AbortSignal.any([signal, AbortSignal.timeout(patienceMillis)]));
        error = null;
      } catch (e) {
        error = e;
      }
      draw();
    }
    await new Promise(resolve => setTimeout(resolve, refreshMillis));
  }
}

addEventListener('hashchange', navigate);
navigate();
