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

async function call(path, options) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem('token') ?? ''}` };
  const response = await fetch(`api/${path}`, { headers, ...options }).catch(() => {
    throw new Error('This JobManager does not answer. If another one leads now, `weir ui` prints its link.');
  });
  if (response.ok) return response.json();
  throw new (response.status === 401 ? Refused : Error)(await response.text());
}

export const get = (path, signal) => call(path, { signal });

export const post = (path, body = {}, signal) => call(path, { method: 'POST', body: JSON.stringify(body), signal });

export const jobPath = name => `jobs/${encodeURIComponent(name)}`;
