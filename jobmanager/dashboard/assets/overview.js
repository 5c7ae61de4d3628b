// A job's last hour or day, and how it is set up.

import { feed } from './api.js';
import { chart } from './chart.js';
import { h } from './dom.js';
import { about, bytes, count, instant, rate, seconds, span } from './format.js';
import { aside, badge, card, empty, facts, fed, legend, prose, table } from './widgets.js';

const timeUnits = [1, 60, 3600, 86400];
const unmeasured = 'Nothing has been measured.';

// Each is named by its field in a History.
const figures = {
  rate: { name: 'Rate', meaning: 'records that the sources read', format: rate, units: [1], absent: unmeasured },
  lag: { name: 'Lag', meaning: 'records yet to be read', format: about, units: [1], absent: 'No source has reported a lag.' },
  watermarkDelaySeconds: { name: 'Watermark delay', meaning: 'event time behind the clock', format: span, units: timeUnits, absent: 'No task has reported a watermark.' },
  late: { name: 'Late records', meaning: 'behind the watermark', format: n => `${about(n)}/min`, scale: 60, units: [1], absent: unmeasured },
  checkpointSeconds: { name: 'Checkpoint time', meaning: 'from trigger to completion', format: span, units: timeUnits, absent: unmeasured },
  checkpointBytes: { name: 'Checkpoint size', meaning: 'stored state and records in flight', format: bytes, units: [1, 2 ** 10, 2 ** 20, 2 ** 30, 2 ** 40], absent: unmeasured },
};

const eventBadges = { RESTART: ['Restart', 'bad'], UPGRADE: ['Upgrade', 'change'], RESCALE: ['Rescale', 'warn'], STATE: ['Status'] };

// A young job's charts start at its first figure, but have at least this many steps.
const minSteps = 18;

// The choice outlasts a change of job or tab.
let period = 'hour';

function charts(history, cursor) {
  const length = history.rate.length;
  const step = 1000 * seconds(history.step);
  const measured = history.rate.findIndex((_, i) => Object.keys(figures).some(field => history[field][i] !== 'NaN'));
  const first = Math.max(Math.min(measured - 1, length - minSteps), 0);
  const axis = { start: Date.parse(history.start) + first * step, end: Date.parse(history.start) + length * step, step };
  const marks = history.events.filter(event => event.kind !== 'STATE' && Date.parse(event.time) >= axis.start);
  return h('div', { class: 'charts' }, Object.entries(figures).map(([field, figure]) =>
    chart(figure, history[field].slice(first).map(value => Number(value) * (figure.scale ?? 1)), axis, marks, cursor)));
}

function events(history) {
  const repeats = n => n > 0 && aside(` (and ${n} more within a minute)`);
  return card('Events', history.events.length === 0 ? empty(`Nothing has happened to the job in the last ${period}.`) : table(
    ['Time (UTC)', 'Kind', '*What happened'],
    history.events.toReversed().map(event => [instant(event.time), badge(...eventBadges[event.kind]), [prose(event.text), repeats(event.repeats)]])));
}

function setUp({ job, facts: more }) {
  return card('Set-up', facts([
    ...more.map(fact => [fact.label, prose(fact.text)]),
    ['TaskManagers', job.taskmanagers.join(', ') || 'none'],
    ['Backend', job.backend.toLowerCase()],
    ['Checkpoints', `${count(job.checkpointsCompleted)} completed, one every ${span(seconds(job.checkpointInterval))}`],
    ['Storage', h('code', {}, job.folderUrl)],
  ]));
}

export function overviewTab(context) {
  const histories = feed(context, 2000);
  let at;
  const move = step => {
    if (step === at) return;
    at = step;
    context.redraw();
  };
  const periodButton = name => h('button', {
    id: name,
    'aria-pressed': String(name === period),
    onclick() {
      [period, at] = [name, undefined];
      context.redraw();
    },
  }, `Last ${name}`);
  return view => {
    const history = histories(`${context.path}/history?span=${period}`, `${view.job.state} ${view.job.attempt}`);
    const { since, start } = history.data ?? {};
    const cutShort = Date.parse(since) > Math.max(Date.parse(start), Date.parse(view.job.submitted));
    return [
      h('div', { class: 'heading' },
        h('div', { class: 'switch' }, periodButton('hour'), periodButton('day')),
        aside(cutShort ? `The charts begin at ${instant(since)} UTC, when this JobManager began to lead.` : 'Times are in UTC.'),
        legend('restart', 'upgrade', 'rescale')),
      fed(history, 'History', data => charts(data, { at, move })),
      setUp(view),
      history.data && events(history.data),
    ];
  };
}
