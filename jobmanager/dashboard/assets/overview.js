// The list of jobs, and the cluster's daemons.

import { get } from './api.js';
import { h } from './dom.js';
import { ago, bytes, count, sum } from './format.js';
import { badge, bar, card, empty, jobLink, notice, prose, table, tiles } from './widgets.js';

const fetchData = signal => get('overview', signal);

const slotsInUse = cluster => `${sum(cluster.taskmanagers, t => t.slotsUsed)} of ${sum(cluster.taskmanagers, t => t.slots)}`;

const troubles = cluster => h('div', {}, cluster.troubles.map(trouble => notice('warn', `Retrying: ${trouble}`)));

function note(job) {
  if (job.waitingFor) return prose(`waits for ${job.waitingFor}`);
  if (job.operation) return `${job.operation} under way`;
  if (job.troubles.length) return 'retrying';
  return job.degraded ? 'shares slots' : '';
}

export const jobsPage = {
  title: 'Jobs',
  fetchData,
  render: ({ cluster, jobs }) => [
    h('h1', {}, 'Jobs'),
    troubles(cluster),
    tiles({
      Running: jobs.filter(job => job.state === 'RUNNING').length,
      Failed: jobs.filter(job => job.state === 'FAILED').length,
      TaskManagers: cluster.taskmanagers.length,
      'Slots in use': slotsInUse(cluster),
    }),
    card('All jobs', jobs.length === 0 ? empty('There are no jobs yet. Start one with `weir submit`.') : table(
      ['Name', 'State', '>Parallelism', '>Failures', '>Checkpoints', 'Last checkpoint', 'Submitted', 'Note'],
      jobs.map(job => [
        jobLink(job.name), badge(job.state), job.parallelism, count(job.failuresTotal), count(job.checkpointsCompleted),
        ago(job.lastCheckpoint, job.now), ago(job.submitted, job.now), note(job),
      ]))),
  ],
};

export const clusterPage = {
  title: 'Cluster',
  fetchData,
  render: ({ cluster }) => [
    h('h1', {}, 'Cluster'),
    troubles(cluster),
    tiles({ TaskManagers: cluster.taskmanagers.length, 'Slots in use': slotsInUse(cluster), Standbys: cluster.standbys.length, Term: cluster.term }),
    card('TaskManagers', cluster.taskmanagers.length === 0 ? empty('There are none yet. Start one with `weir taskmanager start`.') : table(
      ['Id', 'Host', 'Platform', '>PID', '>Memory', '>Slots in use', '', 'Jobs'],
      cluster.taskmanagers.map(t => [
        [t.id, t.leaving && [' ', badge('leaving')]], t.host, t.platform, t.pid, bytes(t.memory), `${t.slotsUsed} of ${t.slots}`,
        bar({ busy: Math.min(t.slotsUsed / t.slots, 1) }), t.jobs.map(name => [jobLink(name), ' ']),
      ]))),
    card('JobManagers', table(['Address', 'Role'], [[cluster.leader, badge('leader')], ...cluster.standbys.map(address => [address, badge('standby')])])),
    card('Checkpoint storage', h('p', { class: 'padded' }, h('code', {}, cluster.storage), cluster.storageServed && ', served by the JobManager')),
  ],
};
