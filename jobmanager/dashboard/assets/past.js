// The tabs for what a job has left behind: failures, savepoints and logs.

import { feed } from './api.js';
import { h } from './dom.js';
import { ago, bytes, count, instant } from './format.js';
import { aside, card, empty, fed, notice, prose, report, table } from './widgets.js';

const failureKinds = { JOB: 'failed in the job', RETRYABLE: 'failed in a service', PEER: 'lost a process', FATAL: 'met a fatal error' };

const latestOf = (shown, total) => total > shown.length && aside(`${shown.length} of ${count(total)}`);

export const failuresTab = () => ({ job }) => {
  const entry = (what, time, text) => h('li', {}, h('p', {}, h('strong', {}, what), ' ', aside(`${instant(time)} UTC, ${ago(time, job.now)}`)), report(text));
  const list = entries => h('ol', { class: 'entries' }, entries.toReversed());
  return [
    job.setAsideTotal > 0 && card(['Records set aside', latestOf(job.setAside, job.setAsideTotal)],
      list(job.setAside.map(record => entry('Set aside', record.time, record.description)))),
    card(['Failures, each with its first cause', latestOf(job.failures, job.failuresTotal)], job.failures.length === 0 ? empty('No attempt has failed.') : list(
      job.failures.map(({ attempt, time, taskmanager, failure }) =>
        entry(`Attempt ${attempt} ${failureKinds[failure.kind] ?? 'failed'}${taskmanager && ` on ${taskmanager}`}`, time, failure.message)))),
  ];
};

// A listing reads storage, so it is repeated seldom, and when the job has a new savepoint.
const listingMillis = 15000;

export function savepointsTab(context) {
  const listing = feed(context, listingMillis);
  const note = s => (s.downloaded ? 'on the machine of whoever took it' : prose(s.problem));
  return ({ job }) => fed(listing(`${context.path}/savepoints`, job.savepoint), 'Savepoints', all => card(
    ['Savepoints', all.length > 0 && aside(prose('`weir submit JOB --from LOCATION` starts a job from one'))],
    all.length === 0 ? empty('The job has no savepoint yet.') : table(['Taken (UTC)', '>Size', 'Taken by', '*Location'], all.toReversed().map(s => [
      s.taken ? instant(s.taken) : 'unknown', s.bytes > 0 && bytes(s.bytes), s.origin === 'schedule' ? 'the schedule' : 'a user',
      [h('code', {}, s.location), h('p', { class: s.problem ? 'error' : 'muted' }, note(s))],
    ]))));
}

export function logsTab(context) {
  const tails = feed(context, 500);
  return () => fed(tails(`${context.path}/logs`), 'Logs', ({ logs, missing = [] }) => {
    const written = logs.filter(log => log.text || log.error);
    const text = log => h('div', { class: 'log', tabindex: 0, role: 'region', 'aria-label': `Log of ${log.taskmanager}` }, h('pre', {}, log.text));
    return [
      missing.map(sentence => notice('warn', sentence)),
      written.map(log => card(['TaskManager ', log.taskmanager], log.error ? empty(log.error) : text(log))),
      written.length + missing.length === 0 && card('Logs', empty('No TaskManager in the cluster has a log of this job.')),
    ];
  });
}
