// Shortcuts. An element takes one by naming it in `aria-keyshortcuts`; `j` and `k` move along a table's rows.

const MOVES = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 };

export function listenForKeys(nav, main) {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || nav.hidden) return;
    if (event.target.matches("input:not([type=radio], [type=checkbox]), textarea, select")) {
      if (event.key === "Escape") main.focus();
    } else if (press(event.key) || move(event, [...main.querySelectorAll("a.row-link")])) {
      event.preventDefault();
    }
  });
}

function press(key) {
  const target = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if (target?.matches("input")) target.focus();
  else target?.click();
  return target;
}

function move({ key, target }, rows) {
  const at = rows.indexOf(target);
  if (!MOVES[key] || (at < 0 && key.startsWith("Arrow"))) return false;
  rows[Math.max(at + MOVES[key], 0)]?.focus();
  return true;
}
