// Which items two sequences share: Myers' shortest edit. Where that takes many edits, it keeps the path that has got
// furthest and starts again from there, so the time stays in proportion to the length.

const EDITS_AT_ONCE = 1500;
const MOST_STARTS = 40;

/** Pairs of indexes, one into each sequence, in rising order. */
export function shared(a, b) {
  const shorter = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < shorter && a[head] === b[head]) head++;
  while (tail < shorter - head && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const middle = inStrides(a.slice(head, a.length - tail), b.slice(head, b.length - tail));
  return [
    ...Array.from({ length: head }, (_, at) => [at, at]),
    ...middle.map(([x, y]) => [x + head, y + head]),
    ...Array.from({ length: tail }, (_, at) => [a.length - tail + at, b.length - tail + at]),
  ];
}

function inStrides(a, b) {
  const strides = [];
  for (let [x, y] = [0, 0]; x < a.length && y < b.length && strides.length < MOST_STARTS;) {
    const { pairs, end } = search(a.slice(x), b.slice(y));
    strides.push(pairs.map((pair) => [x + pair[0], y + pair[1]]));
    [x, y] = [x + end[0], y + end[1]];
  }
  return strides.flat();
}

// `rounds[edits][gains]` is how far into `a` a path gets with that many edits, of which `gains` take an item from `b`.
function search(a, b) {
  const rounds = [];
  let best = { reach: -1 };
  for (let edits = 0; edits <= EDITS_AT_ONCE && best.reach < a.length + b.length; edits++) {
    const round = (rounds[edits] = new Int32Array(edits + 1));
    for (let gains = 0; gains <= edits; gains++) {
      let { x } = step(rounds, edits, gains);
      const offset = 2 * gains - edits;
      while (x < a.length && x + offset < b.length && a[x] === b[x + offset]) x++;
      round[gains] = x;
      const reach = Math.min(x, a.length) + Math.min(x + offset, b.length);
      if (reach > best.reach) best = { reach, edits, gains, end: [x, x + offset] };
    }
  }
  return { pairs: retrace(rounds, best.edits, best.gains), end: best.end };
}

function step(rounds, edits, gains) {
  if (!edits) return { x: 0, from: 0 };
  const dropped = gains < edits ? rounds[edits - 1][gains] + 1 : -1;
  const gained = gains > 0 ? rounds[edits - 1][gains - 1] : -1;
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
