// Turns figures into text. Protobuf's JSON gives 64-bit integers as strings, and durations such as "1.5s".

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = n => Number(n).toLocaleString('en');

export const about = n => compact.format(n < 100 ? Math.round(n * 10) / 10 : n);

export const rate = perSecond => `${about(perSecond)}/s`;

export const percent = share => `${Math.round(100 * share)}%`;

export const seconds = duration => parseFloat(duration ?? 0);

export const between = (from, to) => Math.max(Date.parse(to) - Date.parse(from), 0) / 1000;

export const sum = (items, value) => items.reduce((total, item) => total + Number(value(item)), 0);

export const most = (items, value) => items.reduce((greatest, item) => Math.max(greatest, value(item)), 0);

export function span(s) {
  if (s < 0.01) return `${(s * 1000).toFixed(1)} ms`;
  if (s < 1) return `${Math.round(s * 1000)} ms`;
  if (s < 60) return `${s.toFixed(1)} s`;
  if (s < 3600) return `${Number((s / 60).toFixed(s < 600 ? 1 : 0))} min`;
  if (s < 172800) return `${(s / 3600).toFixed(1)} h`;
  return `${Math.floor(s / 86400)} days`;
}

export function ago(then, now) {
  if (!then) return 'never';
  const s = between(then, now);
  return `${s < 60 ? `${Math.floor(s)} s` : span(s)} ago`;
}

// Times are in UTC, as watermarks and the commands' output are.
export const clock = time => new Date(time).toISOString().slice(11, 19);

export const instant = time => `${new Date(time).toISOString().slice(0, 10)} ${clock(time)}`;

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${(n / 1024 ** power).toFixed(power ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function watermark(micros) {
  if (micros == null) return '–';
  const time = new Date(micros / 1000);
  if (!(time.getUTCFullYear() < 9999)) return micros > 0 ? 'end of time' : '–';
  return instant(time);
}

export const chain = task => task.operators.map(operator => operator.id).join(' → ');
