// Calls the JobManager, with the token from the link that `weir ui` printed.

export class Refused extends Error {}

// Moves a token from the address to this tab's storage, so that a copied address admits nobody.
export function takeToken() {
  const [, token] = location.hash.match(/^#token=([\w.-]+)$/) ?? [];
  if (token) {
    sessionStorage.setItem('token', token);
    history.replaceState(null, '', '#/');
  }
}

// A new tab has no token, so it asks the dashboard's other tabs for theirs. Only pages of this origin hear that,
// and the token is gone once the last of them is closed.
const otherTabs = new BroadcastChannel('sign-in');
let accepted = false;

export function shareToken(signedIn) {
  otherTabs.onmessage = ({ data }) => {
    const token = sessionStorage.getItem('token');
    if (!data.token && accepted) {
      otherTabs.postMessage({ token });
    } else if (data.token && !token) {
      sessionStorage.setItem('token', data.token);
      signedIn();
    }
  };
  if (!sessionStorage.getItem('token')) otherTabs.postMessage({});
}

const sentence = text => text.charAt(0).toUpperCase() + text.slice(1).trimEnd().replace(/\.?$/, '.');

async function call(path, options) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem('token') ?? ''}` };
  const response = await fetch(`api/${path}`, { headers, ...options }).catch(() => {
    throw new Error('This JobManager does not answer. If another one leads now, `weir ui` prints its link.');
  });
  accepted = response.status !== 401;
  if (response.ok) return response.json();
  throw new (accepted ? Error : Refused)(sentence(await response.text()));
}

export const get = (path, signal) => call(path, { signal });

export const post = (path, body = {}, signal) => call(path, { method: 'POST', body: JSON.stringify(body), signal });

export const jobPath = name => `jobs/${encodeURIComponent(name)}`;

// A feed fetches what only one tab of a job needs, without holding up the rest of the page. The function that it
// returns gives {data, error}, and fetches again if that is older than maxAgeMillis, or of another version.
export function feed({ redraw, signal }, maxAgeMillis) {
  let current = {};
  async function refresh(entry) {
    entry.due = Infinity;
    await get(entry.path, signal).then(data => Object.assign(entry, { data, error: null }), error => Object.assign(entry, { error }));
    entry.due = performance.now() + maxAgeMillis;
    redraw();
  }
  return (path, version) => {
    if (current.path !== path || current.version !== version) current = { path, version, due: 0, data: current.path === path ? current.data : null };
    if (performance.now() >= current.due) refresh(current);
    return current;
  };
}
