// Shows the view that the address names, and keeps it fresh.
// A view is a function from a route to { title, node }, and may add `refresh` (polled) or `load` (run until it works).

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

const PERIOD = 2000;
const VIEWS = new Map(Object.entries({ repairs, requests, playground }));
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
  show((page === "requests" && route.item ? request : (VIEWS.get(page) ?? overview))(route, update));
  update();
}

async function admit() {
  const about = await get("about");
  learnRepairs(about.repairs);
  admitted = true;
  signOut.hidden = !about.user;
  navigate();
}

function shutOut(error) {
  admitted = false;
  signOut.hidden = true;
  setKey("");
  show(signIn(error, admit));
  main.querySelector("input[type=password]")?.focus();
}

async function update() {
  const updated = view;
  try {
    if (!updated) await admit();
    else if (updated.load) await updated.load().then(() => delete updated.load);
    else await updated.refresh?.();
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
  live.textContent = paused ? "Paused" : problem ? "Offline" : "Live";
  live.dataset.state = live.textContent.toLowerCase();
}

live.addEventListener("click", () => {
  paused = !paused;
  report(trouble.textContent);
});
signOut.addEventListener("click", () => {
  setKey("");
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
