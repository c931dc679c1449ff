// Addresses, such as `#/requests/12` and `#/requests?backend=gpu`.

export function currentRoute() {
  const [, page, item, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  return { page, item, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function link(path, query = {}) {
  const fields = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${path}${fields && `?${fields}`}`;
}
