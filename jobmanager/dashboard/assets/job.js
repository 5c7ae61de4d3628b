// One job: its heading, what holds it back, and a tab for each of its sides.

import { actions } from './actions.js';
import { get, jobPath } from './api.js';
import { checkpointsTab } from './checkpoints.js';
import { h } from './dom.js';
import { about, ago, bytes, count, rate, seconds, sum } from './format.js';
import { graphTab } from './graph.js';
import { overviewTab } from './overview.js';
import { failuresTab, logsTab, savepointsTab } from './past.js';
import { stateTab } from './state.js';
import { aside, jobBadge, notice, prose, report, tiles, title } from './widgets.js';

// Each makes the function that renders the tab, and keeps what the user has chosen there.
const tabs = new Map([
  ['overview', overviewTab], ['graph', graphTab], ['checkpoints', checkpointsTab], ['savepoints', savepointsTab],
  ['failures', failuresTab], ['state', stateTab], ['logs', logsTab],
]);

function operation({ job: { operation, operationWait: wait }, facts }) {
  const followers = facts.find(fact => fact.label === 'Followers');
  return operation && notice('busy', h('strong', {}, `Under way: ${operation}.`),
    wait && [' It waits for ', prose(wait.what), '.'],
    wait?.then && ` After ${Math.ceil(seconds(wait.left))} s more with no headway, ${wait.then}.`,
    followers && h('p', {}, `Followers ${followers.text}`));
}

function verdict({ job, why }) {
  const findings = why.findings.map(finding => notice(finding.stuck ? 'bad' : 'warn',
    h('strong', {}, prose(finding.text)), finding.detail && report(finding.detail), finding.advice && h('p', {}, prose(finding.advice))));
  const remedies = why.remedies.map(({ purpose, command }) => h('p', {}, `${purpose}: `, h('code', {}, command)));
  if (findings.length > 0) return [findings, remedies.length > 0 && notice('', h('strong', {}, 'What you can do'), remedies)];
  return !job.operation && notice(job.state === 'RUNNING' || job.state === 'FINISHED' ? 'good' : '', why.summary, remedies);
}

function figures({ job, tasks, lag }) {
  const sources = tasks.flatMap(task => task.subtasks).filter(subtask => subtask.stats.source);
  const last = job.retained.at(-1);
  return tiles({
    Reading: job.state === 'RUNNING' ? rate(sum(sources, subtask => subtask.in)) : '–',
    'Lag, in records': lag !== undefined && about(lag),
    Parallelism: [job.parallelism, job.autoscale && aside(` of ${job.autoscale.min} to ${job.autoscale.max}`)],
    Attempt: job.attempt,
    'Last checkpoint': ago(job.lastCheckpoint, job.now),
    'Checkpoint size': last ? bytes(last.stateBytes) : '–',
    'Records set aside': job.setAsideTotal > 0 && count(job.setAsideTotal),
  });
}

// The context has redraw(), the signal that ends this visit, and mayOperate().
export function jobPage(name, chosen, context) {
  const path = jobPath(name);
  const tab = tabs.has(chosen) ? chosen : 'overview';
  const controls = actions(name, context);
  const renderTab = tabs.get(tab)({ ...context, path, controls });
  const tabLink = (to, job) => h('a', { href: `#/${path}/${to}`, 'aria-current': to === tab && 'page' },
    to, to === 'failures' && job.failuresTotal > 0 && h('span', { class: 'count' }, job.failuresTotal));
  return {
    title: name,
    fetchData: limit => get(path, limit),
    render: view => [
      h('div', { class: 'heading' },
        title(view.job.name), jobBadge(view.job),
        aside(view.job.ended ? `ended ${ago(view.job.ended, view.job.now)}` : `submitted ${ago(view.job.submitted, view.job.now)}`),
        controls.buttons(view)),
      h('div', { role: 'status' }, controls.outcome(view.job)),
      h('div', {}, operation(view), verdict(view)),
      figures(view),
      h('nav', { class: 'tabs', 'aria-label': 'Job' }, [...tabs.keys()].map(to => tabLink(to, view.job))),
      h('div', { id: `tab-${tab}`, class: 'stack' }, renderTab(view)),
    ],
  };
}
