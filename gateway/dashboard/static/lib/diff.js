// Which items two sequences share, by Myers' search for the shortest edit. Where that takes many edits, it keeps the
// path that has got furthest and starts again from there, so the time stays in proportion to the length.
//
// `x` is an index into `a`, and `y` one into `b`. An edit deletes an item of `a`, or inserts one of `b`.

const EDITS_AT_ONCE = 1500;
const MOST_SEARCHES = 40;

/** Pairs `[x, y]` of equal items, in rising order. */
export function shared(a, b) {
  const shorter = Math.min(a.length, b.length);
  let head = 0;
  while (head < shorter && a[head] === b[head]) head++;
  let tail = 0;
  while (tail < shorter - head && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const middle = searchInParts(a.slice(head, a.length - tail), b.slice(head, b.length - tail));
  return [...run(0, 0, head), ...shifted(middle, head, head), ...run(a.length - tail, b.length - tail, tail)];
}

const run = (x, y, length) => Array.from({ length }, (_, step) => [x + step, y + step]);

const shifted = (pairs, byX, byY) => pairs.map(([x, y]) => [x + byX, y + byY]);

function searchInParts(a, b) {
  const parts = [];
  let x = 0;
  let y = 0;
  while (x < a.length && y < b.length && parts.length < MOST_SEARCHES) {
    const found = search(a.slice(x), b.slice(y));
    parts.push(shifted(found.pairs, x, y));
    x += found.x;
    y += found.y;
  }
  return parts.flat();
}

/** The `pairs` on the path that gets furthest, and the `x` and `y` where it ends. */
function search(a, b) {
  const furthest = []; // `furthest[edits][insertions]` is the greatest `x` of a path with so many of each.
  let best = { reach: -1 };
  for (let edits = 0; edits <= EDITS_AT_ONCE && best.reach < a.length + b.length; edits++) {
    furthest.push(new Int32Array(edits + 1));
    for (let insertions = 0; insertions <= edits; insertions++) {
      let { x } = lastEdit(furthest, edits, insertions);
      let y = yOf(x, edits, insertions);
      while (x < a.length && y < b.length && a[x] === b[y]) {
        x++;
        y++;
      }
      furthest[edits][insertions] = x;
      const reach = Math.min(x, a.length) + Math.min(y, b.length);
      if (reach > best.reach) best = { reach, edits, insertions, x, y };
    }
  }
  return { pairs: retrace(furthest, best.edits, best.insertions), x: best.x, y: best.y };
}

function yOf(x, edits, insertions) {
  const deletions = edits - insertions;
  return x - deletions + insertions;
}

/** The `x` just after a path's last edit, and how many insertions it had before that edit. */
function lastEdit(furthest, edits, insertions) {
  if (edits === 0) return { x: 0, insertionsBefore: 0 };
  const byDeleting = insertions < edits ? furthest[edits - 1][insertions] + 1 : -1;
  const byInserting = insertions > 0 ? furthest[edits - 1][insertions - 1] : -1;
  if (byDeleting > byInserting) return { x: byDeleting, insertionsBefore: insertions };
  return { x: byInserting, insertionsBefore: insertions - 1 };
}

function retrace(furthest, edits, insertions) {
  const runs = [];
  for (; edits >= 0; edits--) {
    const { x, insertionsBefore } = lastEdit(furthest, edits, insertions);
    runs.push(run(x, yOf(x, edits, insertions), furthest[edits][insertions] - x));
    insertions = insertionsBefore;
  }
  return runs.reverse().flat();
}
