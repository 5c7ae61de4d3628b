// One job: its heading, what holds it back, and a tab for each of its sides.

import { actions } from './actions.js';
import { get, jobPath } from './api.js';
import { checkpointsTab } from './checkpoints.js';
import { h } from './dom.js';
import { ago, bytes, count, rate, sum } from './format.js';
import { graphTab } from './graph.js';
import { stateTab } from './state.js';
import { badge, card, empty, notice, prose, table, tiles } from './widgets.js';

const failureKinds = { JOB: 'in the job', RETRYABLE: 'in a service', PEER: 'lost a process', FATAL: 'fatal' };

const failuresTab = () => ({ job }) => card('Failures, each with its first cause', job.failures.length === 0 ? empty('No attempt has failed.') : table(
  ['>Attempt', 'Ended', 'Kind', 'TaskManager', 'Cause'],
  job.failures.toReversed().map(({ attempt, time, taskmanager, failure }) =>
    [attempt, ago(time, job.now), failureKinds[failure.kind], taskmanager, h('pre', {}, failure.message)])));

const logsTab = () => ({ logs }) => {
  const written = logs.logs.filter(log => log.text || log.error);
  return written.length === 0
    ? card('Logs', empty('Its workers have written nothing.'))
    : written.map(log => card(log.taskmanager, log.error ? empty(log.error) : h('div', { class: 'log' }, h('pre', {}, log.text))));
};

// Each makes the function that renders the tab, and keeps what the user has chosen there.
const tabs = new Map([['graph', graphTab], ['checkpoints', checkpointsTab], ['failures', failuresTab], ['state', stateTab], ['logs', logsTab]]);

function verdict({ job, why }) {
  if (why.findings.length === 0) return notice(job.state === 'RUNNING' || job.state === 'FINISHED' ? 'good' : '', prose(why.summary));
  return why.findings.map(finding => notice(finding.cause === 'failed' ? 'bad' : 'warn',
    h('strong', {}, finding.text),
    finding.detail && h('pre', {}, finding.detail),
    finding.advice && h('p', {}, prose(finding.advice))));
}

function figures({ job, tasks }) {
  const sources = tasks.flatMap(task => task.subtasks).filter(subtask => subtask.stats.source);
  return tiles({
    Reading: rate(sum(sources, subtask => subtask.in)),
    Parallelism: job.parallelism,
    Attempt: job.attempt,
    Checkpoints: count(job.checkpointsCompleted),
    'Last checkpoint': ago(job.lastCheckpoint, job.now),
    'State size': bytes(job.retained.at(-1)?.stateBytes ?? 0),
  });
}

export function jobPage(name, chosen, redraw, signal) {
  const path = jobPath(name);
  const tab = tabs.has(chosen) ? chosen : 'graph';
  const renderTab = tabs.get(tab)({ path, redraw, signal });
  const controls = actions(name, redraw);
  const tabLink = (to, job) => h('a', { href: `#/${path}/${to}`, 'aria-current': to === tab && 'page' },
    to, to === 'failures' && job.failuresTotal > 0 && h('span', { class: 'count' }, job.failuresTotal));
  return {
    title: name,
    async fetchData(limit) {
      const [view, logs] = await Promise.all([get(path, limit), tab === 'logs' && get(`${path}/logs`, limit)]);
      return { ...view, logs };
    },
    render: view => [
      h('div', { class: 'heading' },
        h('h1', {}, view.job.name), badge(view.job.state),
        h('span', { class: 'muted' }, view.job.operation ? `${view.job.operation} under way` : `submitted ${ago(view.job.submitted, view.job.now)}`),
        controls.buttons(view.job)),
      h('div', {}, controls.outcome(), verdict(view)),
      figures(view),
      h('nav', { class: 'tabs' }, [...tabs.keys()].map(to => tabLink(to, view.job))),
      renderTab(view),
    ],
  };
}
