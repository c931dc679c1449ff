// Which items two sequences share: Myers' shortest edit, given up where the two are too unlike.

const MOST_EDITS = 1500;

/** Pairs of indexes, one into each sequence, in rising order. */
export function shared(a, b) {
  const shorter = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < shorter && a[head] === b[head]) head++;
  while (tail < shorter - head && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const middle = search(a.slice(head, a.length - tail), b.slice(head, b.length - tail));
  return [
    ...Array.from({ length: head }, (_, at) => [at, at]),
    ...middle.map(([x, y]) => [x + head, y + head]),
    ...Array.from({ length: tail }, (_, at) => [a.length - tail + at, b.length - tail + at]),
  ];
}

// `rounds[edits][gains]` is how far into `a` a path gets with that many edits, of which `gains` take an item from `b`.
function search(a, b) {
  const rounds = [];
  for (let edits = 0; edits <= MOST_EDITS; edits++) {
    const round = (rounds[edits] = new Int32Array(edits + 1));
    for (let gains = 0; gains <= edits; gains++) {
      let { x } = step(rounds, edits, gains);
      const offset = 2 * gains - edits;
      while (x < a.length && x + offset < b.length && a[x] === b[x + offset]) x++;
      round[gains] = x;
      if (x >= a.length && x + offset >= b.length) return retrace(rounds, edits, gains);
    }
  }
  return [];
}

function step(rounds, edits, gains) {
  if (!edits) return { x: 0, from: 0 };
  const [dropped, gained] = [(rounds[edits - 1][gains] ?? -2) + 1, rounds[edits - 1][gains - 1] ?? -1];
  return dropped > gained ? { x: dropped, from: gains } : { x: gained, from: gains - 1 };
}

function retrace(rounds, edits, gains) {
  const pairs = [];
  for (; edits >= 0; edits--) {
    const { x: start, from } = step(rounds, edits, gains);
    for (let x = rounds[edits][gains] - 1; x >= start; x--) pairs.push([x, x + 2 * gains - edits]);
    gains = from;
  }
  return pairs.reverse();
}
