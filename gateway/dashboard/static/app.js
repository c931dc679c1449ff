// Shows the view that the address names, and keeps it fresh.
// A view is a function from a route to { title, node }. It may add `refresh`, which is polled, and `isHeld`, which says
// that it keeps still for a reader.

import { about, learnAbout } from "./lib/about.js";
import { ApiError, get, setKey } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { listenForKeys } from "./lib/keys.js";
import { currentRoute } from "./lib/route.js";
import { followTheme } from "./lib/theme.js";
import { learnRepairs } from "./parts/repair.js";
import { overview } from "./views/overview.js";
import { playground } from "./views/playground.js";
import { repairs } from "./views/repairs.js";
import { request } from "./views/request.js";
import { requests } from "./views/requests.js";
import { signIn } from "./views/signin.js";
import { usage } from "./views/usage.js";

const PERIOD = 2000;
const VIEWS = new Map(Object.entries({ repairs, requests, usage, playground }));
const [main, nav, live, signOut, trouble] = ["main", "nav", "#live", "#sign-out", "#trouble"].map((selector) =>
  document.querySelector(selector),
);

let view = null;
let admitted = false;
let paused = false;
let timer = 0;

function show(next) {
  view = next;
  document.title = `${view.title} · weir`;
  main.replaceChildren(view.node);
  nav.hidden = live.hidden = !admitted;
}

function navigate() {
  if (!admitted) return;
  const route = currentRoute();
  const page = VIEWS.has(route.page) ? route.page : "";
  for (const link of nav.children) link.ariaCurrent = link.hash === `#/${page}` ? "page" : null;
  const open = page === "requests" && route.item ? request : (VIEWS.get(page) ?? overview);
  show(open(route, update));
  update();
}

async function admit() {
  await learnAbout();
  learnRepairs(await get("explanations"));
  admitted = true;
  navigate();
}

function shutOut(error) {
  admitted = false;
  signOut.hidden = true;
  setKey("");
  show(signIn(error, admit));
  main.querySelector("input[type=password]")?.focus();
}

/** Every page asks weir about itself, so every page notices a lost connection, a removed key or a new config. */
async function refresh(shown) {
  await learnAbout();
  signOut.hidden = !about.user;
  await shown.refresh?.();
}

async function update() {
  const updated = view;
  try {
    if (!updated) await admit();
    else if (admitted) await refresh(updated);
    report("");
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (updated !== view) return;
    if (error.shutsOut) shutOut(error);
    report(error.shutsOut ? "" : `${error.message} Trying again every few seconds.`);
  } finally {
    schedule();
  }
}

function schedule() {
  clearTimeout(timer);
  timer = setTimeout(() => (paused || document.hidden ? schedule() : update()), PERIOD);
}

function report(problem) {
  if (trouble.textContent !== problem) trouble.replaceChildren(problem && h("p", problem));
  if (problem) live.textContent = "Offline";
  else live.textContent = paused || view?.isHeld?.() ? "Paused" : "Live";
  live.dataset.state = live.textContent.toLowerCase();
}

live.addEventListener("click", () => {
  paused = live.textContent === "Live";
  if (!paused && view.isHeld?.()) scrollTo(0, 0);
  report(trouble.textContent);
});
signOut.addEventListener("click", () => {
  sessionStorage.clear(); // The key, and the playground's conversation.
  location.reload();
});
addEventListener("hashchange", () => {
  navigate();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
followTheme(document.querySelector("#theme"));
listenForKeys(nav, main);
update();
