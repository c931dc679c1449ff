// Addresses, such as `#/requests/12` and `#/requests?backend=gpu`.

export function currentRoute() {
  const [, page, item, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  return { page, item, query: Object.fromEntries(new URLSearchParams(query)) };
}

/** A field that is null is left out. An empty one stays: `key=` asks for the requests that had no key. */
export function link(path, query = {}) {
  const fields = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null)).toString();
  return fields ? `#/${path}?${fields}` : `#/${path}`;
}
