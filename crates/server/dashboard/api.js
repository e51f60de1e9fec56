// Calls the daemon's API, with the token that the user has signed in with.

/** A change may have to compile a policy first. */
const POST_TIMEOUT_MS = 60_000;

/** A call that failed. `status` is the HTTP status, or null if there was no answer. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function hasToken() {
  return sessionStorage.getItem("token") !== null;
}

/** Sends `token` with every call, until this tab is closed or the token is forgotten. */
export function setToken(token) {
  // `fetch` would throw on a header that is not printable ASCII. This way, the daemon refuses the token.
  sessionStorage.setItem("token", token.trim().replace(/[^!-~]/g, "?"));
}

export function forgetToken() {
  sessionStorage.removeItem("token");
}

/** The GET requests of one poll, which `signal` aborts together. Routes are under `/v1`. */
export class Reader {
  #signal;

  constructor(signal) {
    this.#signal = signal;
  }

  /** The parsed body of `route`. Entries of `query` that are undefined are left out. */
  async get(route, query) {
    return (await this.getWithHeaders(route, query)).body;
  }

  /** Like `get`, but returns `{ body, headers }`. */
  getWithHeaders(route, query = {}) {
    const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined));
    return call(search.size ? `${route}?${search}` : route, { signal: this.#signal });
  }

  /** Up to `limit` of the jobs that match `filters`, and in `total` how many match. */
  async jobs(limit, filters) {
    const { body, headers } = await this.getWithHeaders("jobs", { ...filters, limit });
    return { jobs: body, total: Number(headers.get("haggle-total")) };
  }
}

/** Sends `body` to a route under `/v1`, and returns the parsed answer. */
export async function post(route, body) {
  const signal = AbortSignal.timeout(POST_TIMEOUT_MS);
  return (await call(route, { method: "POST", body: JSON.stringify(body), signal })).body;
}

async function call(route, options) {
  const headers = { "haggle-user": "the dashboard" };
  if (hasToken()) headers.authorization = `Bearer ${sessionStorage.getItem("token")}`;

  let response, text;
  try {
    // With its cache in use, a browser makes a request wait for an earlier one to the same URL.
    response = await fetch(`v1/${route}`, { ...options, headers, cache: "no-store" });
    text = await response.text();
  } catch {
    if (await isStandby(options.signal)) throw new ApiError(307, "this daemon now stands by; reload to go to the leader");
    throw new ApiError(null, "the daemon does not answer");
  }
  if (!response.ok) throw new ApiError(response.status, errorMessage(response.status, text));
  return { body: JSON.parse(text), headers: response.headers };
}

/**
 * Whether the daemon redirects to another. The Content-Security-Policy forbids following it there, which `fetch`
 * reports as it does a daemon that is down.
 */
async function isStandby(signal) {
  try {
    return (await fetch(".", { method: "HEAD", redirect: "manual", signal })).type === "opaqueredirect";
  } catch {
    return false;
  }
}

/** The message in an error's body. A proxy in front of the daemon may answer with something other than JSON. */
function errorMessage(status, text) {
  const fallback = `the answer has the HTTP status ${status}`;
  try {
    return JSON.parse(text).error ?? fallback;
  } catch {
    return fallback;
  }
}
