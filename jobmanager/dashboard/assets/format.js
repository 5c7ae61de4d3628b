// Turns figures into text. Protobuf's JSON gives 64-bit integers as strings, and durations such as "1.5s".

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = n => Number(n).toLocaleString('en');

export const rate = perSecond => `${compact.format(perSecond < 100 ? Math.round(perSecond * 10) / 10 : perSecond)}/s`;

export const percent = share => `${Math.round(100 * share)}%`;

export const seconds = duration => parseFloat(duration ?? 0);

export const between = (from, to) => Math.max(Date.parse(to) - Date.parse(from), 0) / 1000;

export const sum = (items, value) => items.reduce((total, item) => total + Number(value(item)), 0);

export const most = (items, value) => items.reduce((greatest, item) => Math.max(greatest, value(item)), 0);

export function span(s) {
  if (s < 0.01) return `${(s * 1000).toFixed(1)} ms`;
  if (s < 1) return `${Math.round(s * 1000)} ms`;
  if (s < 60) return `${s.toFixed(1)} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min`;
  if (s < 172800) return `${(s / 3600).toFixed(1)} h`;
  return `${Math.floor(s / 86400)} days`;
}

export function ago(then, now) {
  if (!then) return 'never';
  const s = between(then, now);
  return `${s < 60 ? `${Math.floor(s)} s` : span(s)} ago`;
}

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${(n / 1024 ** power).toFixed(power ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function watermark(micros) {
  if (micros == null) return '–';
  const time = new Date(micros / 1000);
  if (!(time.getUTCFullYear() < 9999)) return micros > 0 ? 'end of time' : '–';
  return time.toISOString().slice(0, 19).replace('T', ' ');
}

export const chain = task => task.operators.map(operator => operator.id).join(' → ');
