// The list of jobs, and the cluster's daemons.

import { get } from './api.js';
import { h } from './dom.js';
import { ago, between, bytes, count, instant, sum } from './format.js';
import { badge, bar, card, empty, jobBadge, jobLink, notice, prose, table, tiles, title } from './widgets.js';

// The loss of a TaskManager heads both pages for this long. The cluster's table has it for a day.
const lossSeconds = 3600;

const fetchData = signal => get('overview', signal);

const slotsInUse = cluster => `${sum(cluster.taskmanagers, t => t.slotsUsed)} of ${sum(cluster.taskmanagers, t => t.slots)}`;

const jobLinks = names => names.map((name, i) => [i > 0 && ', ', jobLink(name)]);

function troubles({ now, lost, taskmanagers, troubles }) {
  return h('div', {},
    lost.filter(t => between(t.time, now) < lossSeconds).map(t => notice('bad',
      h('strong', {}, `TaskManager ${t.id} was lost ${ago(t.time, now)}.`), ` It ${t.how}, and has not come back. `,
      t.jobs.length > 0 ? ['It was running ', jobLinks(t.jobs), '.'] : 'It was running no job.')),
    taskmanagers.map(t => t.troubles.map(reason => notice('warn', h('strong', {}, `Jobs avoid TaskManager ${t.id}: `), prose(reason)))),
    troubles.map(trouble => notice('warn', h('strong', {}, 'The JobManager is retrying: '), prose(trouble))));
}

function note(job) {
  const remarks = [job.operation && `${job.operation} under way`, job.setAsideTotal > 0 && `${count(job.setAsideTotal)} set aside`].filter(Boolean);
  return job.concern ? h('span', { class: 'brief' }, prose(job.concern.text)) : remarks.join(', ');
}

// Failed and stuck jobs come first, then those that are held back, and those that have ended last.
const urgency = job => (job.concern?.stuck ? 0 : job.concern ? 1 : job.ended ? 3 : 2);

export const jobsPage = {
  title: 'Jobs',
  fetchData,
  render: ({ cluster, jobs }) => [
    title('Jobs'),
    troubles(cluster),
    tiles({
      Running: jobs.filter(job => job.state === 'RUNNING' && !job.concern?.stuck).length,
      'Failed or stuck': jobs.filter(job => job.concern?.stuck).length,
      TaskManagers: cluster.taskmanagers.length,
      'Slots in use': slotsInUse(cluster),
    }),
    card('All jobs', jobs.length === 0 ? empty('There are no jobs yet. Start one with `weir submit`.') : table(
      ['Name', 'State', '*Note', '>Parallelism', '>Failures', 'Last checkpoint', 'Submitted'],
      jobs.toSorted((a, b) => urgency(a) - urgency(b)).map(job => [
        jobLink(job.name), jobBadge(job), note(job), job.autoscale ? `${job.parallelism} (${job.autoscale.min} to ${job.autoscale.max})` : job.parallelism,
        count(job.failuresTotal), ago(job.lastCheckpoint, job.now), ago(job.submitted, job.now),
      ]))),
  ],
};

function taskManagerBadge({ leaving, troubles }) {
  if (leaving) return badge('Leaving', 'warn');
  return troubles.length > 0 ? badge('Avoided', 'warn') : badge('Ready', 'good');
}

export const clusterPage = {
  title: 'Cluster',
  fetchData,
  render: ({ cluster }) => [
    title('Cluster'),
    troubles(cluster),
    tiles({
      TaskManagers: cluster.taskmanagers.length, 'Lost in the last day': cluster.lost.length,
      'Slots in use': slotsInUse(cluster), 'Standby JobManagers': cluster.standbys.length,
    }),
    cluster.lost.length > 0 && card('Lost TaskManagers', table(
      ['Id', 'State', 'Host', 'Since (UTC)', '*What happened', '*Jobs that it ran'],
      cluster.lost.toReversed().map(t => [t.id, badge('Lost', 'bad'), t.host, instant(t.time), `It ${t.how}`, jobLinks(t.jobs)]))),
    card('TaskManagers', cluster.taskmanagers.length === 0 ? empty('There are none. Start one with `weir taskmanager start`.') : table(
      ['Id', 'State', 'Host', 'Platform', '>PID', '>Memory', '>Slots in use', '', '*Jobs'],
      cluster.taskmanagers.map(t => [
        t.id, taskManagerBadge(t), t.host, t.platform, t.pid, bytes(t.memory), `${t.slotsUsed} of ${t.slots}`,
        bar({ busy: Math.min(t.slotsUsed / t.slots, 1) }), jobLinks(t.jobs),
      ]))),
    card('JobManagers', table(['Address', 'Role'], [[cluster.leader, badge('Leader', 'good')], ...cluster.standbys.map(address => [address, badge('Standby')])])),
    card('Checkpoint storage', h('p', { class: 'padded' }, h('code', {}, cluster.storage), cluster.storageServed && ', served by the JobManager')),
  ],
};
