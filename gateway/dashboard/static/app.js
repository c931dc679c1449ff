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

const POLL_MS = 2000;
const VIEWS = new Map(Object.entries({ "": overview, repairs, requests, usage, playground }));

const main = document.querySelector("main");
const nav = document.querySelector("nav");
const liveButton = document.querySelector("#live");
const signOutButton = document.querySelector("#sign-out");
const troubleBanner = document.querySelector("#trouble");

let view = null;
let isAdmitted = false;
let isPaused = false;
let timer = 0;

function show(next) {
  view = next;
  document.title = `${view.title} · weir`;
  main.replaceChildren(view.node);
  nav.hidden = !isAdmitted;
  liveButton.hidden = !isAdmitted;
}

function navigate() {
  if (!isAdmitted) return;
  const route = currentRoute();
  const page = VIEWS.has(route.page) ? route.page : "";
  for (const link of nav.children) link.ariaCurrent = link.hash === `#/${page}` ? "page" : null;
  const open = page === "requests" && route.item ? request : VIEWS.get(page);
  show(open(route, update));
  update();
}

/** It throws if weir wants a key, or another key. */
async function enter() {
  await learnAbout();
  learnRepairs(await get("explanations"));
  isAdmitted = true;
  navigate();
}

function askForKey(refusal) {
  isAdmitted = false;
  signOutButton.hidden = true;
  setKey("");
  show(signIn(refusal, enter));
  main.querySelector("input[type=password]")?.focus();
}

/** Every page asks weir about itself, so every page notices a lost connection, a removed key or a new config. */
async function refresh(shown) {
  await learnAbout();
  signOutButton.hidden = !about.user;
  await shown.refresh?.();
}

async function update() {
  const shown = view;
  try {
    if (!shown) await enter();
    else if (isAdmitted) await refresh(shown);
    showStatus("");
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (shown === view) showFailure(error);
  } finally {
    schedule();
  }
}

function schedule() {
  clearTimeout(timer);
  timer = setTimeout(poll, POLL_MS);
}

function poll() {
  if (isPaused || document.hidden) schedule();
  else update();
}

function showFailure(error) {
  if (error.needsKey) {
    askForKey(error);
    showStatus("");
  } else {
    showStatus(`${error.message} Trying again every few seconds.`);
  }
}

function showStatus(problem) {
  if (troubleBanner.textContent !== problem) troubleBanner.replaceChildren(problem && h("p", problem));
  let status = "Live";
  if (problem) status = "Offline";
  else if (isPaused || view?.isHeld?.()) status = "Paused";
  liveButton.textContent = status;
  liveButton.dataset.state = status.toLowerCase();
}

liveButton.addEventListener("click", () => {
  isPaused = liveButton.dataset.state === "live";
  if (!isPaused && view.isHeld?.()) scrollTo(0, 0);
  showStatus(troubleBanner.textContent);
});
signOutButton.addEventListener("click", () => {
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
