// The URL's fragment, which says what is shown: `#jobs`, `#jobs/NAME`, or `#jobs?filter=web&page=2`.

/**
 * Parses a fragment into a route: the `name` of a view, the `key` of one of its items if there is one, and the
 * `params` that hold the settings of its controls.
 */
export function parseRoute(fragment) {
  // Only a `?` before a param starts the query, so a key that was typed by hand may have one too.
  const [, path, query] = fragment.match(/^#?(.*?)(?:\?([a-z]+=.*))?$/s);
  const [, name, key] = path.match(/^([^/]*)\/?(.*)$/s);
  return {
    name: name || "overview",
    key: key ? decodeKey(key) : undefined,
    params: Object.fromEntries([...new URLSearchParams(query)].filter(([, value]) => value)),
  };
}

/** The fragment of a route. Params that are undefined are left out. */
export function formatRoute({ name, key, params = {} }) {
  const path = key === undefined ? name : `${name}/${encodeURIComponent(key)}`;
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value !== undefined));
  return query.size ? `#${path}?${query}` : `#${path}`;
}

/** A key that is not valid percent-encoding, such as `100%`, has been typed as it is meant. */
function decodeKey(key) {
  try {
    return decodeURIComponent(key);
  } catch {
    return key;
  }
}
