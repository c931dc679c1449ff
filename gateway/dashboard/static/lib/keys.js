// Shortcuts. An element takes one by naming it in `aria-keyshortcuts`; `j` and `k` move along a table's rows.

const MOVES = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 };
const TYPED_INTO = "input:not([type=radio], [type=checkbox]), textarea, select";

export function listenForKeys(nav, main) {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || nav.hidden) return;
    if (event.target.matches(TYPED_INTO)) {
      if (event.key === "Escape") main.focus();
      return;
    }
    const owner = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
    if (owner) activate(owner, event);
    else if (event.key in MOVES) move([...main.querySelectorAll("a.row-link")], event);
  });
}

function activate(element, event) {
  event.preventDefault();
  if (element.matches("input")) element.focus();
  else element.click();
}

function move(rows, event) {
  const current = rows.indexOf(event.target);
  if (current < 0 && event.key.startsWith("Arrow")) return; // Outside a table, the arrows scroll.
  event.preventDefault();
  rows[Math.max(current + MOVES[event.key], 0)]?.focus();
}
