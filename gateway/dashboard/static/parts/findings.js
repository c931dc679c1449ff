// The three questions that an operator comes with, each answered by a backend's name.

import { h, prose } from "../lib/dom.js";
import { duration, percent } from "../lib/format.js";
import { link } from "../lib/route.js";
import { inTrouble, stateOf, waits } from "./backends.js";
import { catalog, ranked } from "./repair.js";
import { currentSpan } from "./span.js";

export const findings = (overview) => [slowest(overview), failing(overview), repaired(overview)];

/** The backend with the highest score, if any has one above 0. */
function worst(backends, score) {
  return backends.filter((each) => score(each) > 0).sort((a, b) => score(b) - score(a))[0];
}

const share = (part, all) => (all ? part / all : 0);

function finding(tone, question, answer, detail, query) {
  const href = link("requests", { ...query, span: currentSpan() });
  return h(`a.card.finding.${tone}`, { href }, h("h2", question), h("b.name", answer), h("p", detail));
}

function slowest({ backends }) {
  const backend = worst(backends, ({ total }) => total.p50);
  if (!backend) return finding("idle", "Slowest", "No replies", "No backend has answered in this time.");
  const { p50, first_p50: firstToken } = backend.total;
  let detail = `A reply takes ${duration(p50)}`;
  if (firstToken) detail += `, and its first token ${duration(firstToken)}`;
  return finding("warn", "Slowest", backend.name, `${detail}.`, { backend: backend.name });
}

/** A backend that is in trouble now comes before any that has only failed. */
function failureScore(backend) {
  const failed = share(backend.total.failed, backend.total.count);
  return inTrouble(backend) ? 1 + failed : failed;
}

function failing({ backends }) {
  const backend = worst(backends, failureScore);
  if (!backend) return finding("good", "Failing most", "None", "No attempt has failed.", { show: "errors" });
  const { name, total, waiting, last_fault: lastFault } = backend;
  const sentences = [];
  if (inTrouble(backend)) sentences.push(`${stateOf(backend).label}.`);
  if (inTrouble(backend) && waiting) sentences.push(`${waits(backend)}.`);
  if (total.failed) sentences.push(`${percent(total.failed, total.count)} of attempts failed.`);
  if (lastFault) sentences.push(`Last: ${lastFault}.`);
  const query = { backend: name, show: inTrouble(backend) ? null : "errors" }; // Those that hang have no error yet.
  return finding("bad", "Failing most", name, prose(sentences.join(" ")), query);
}

/** Only repairs that were made to its replies count against a backend. */
function repaired({ backends, repairs }) {
  const query = { show: "repaired", of: "reply" };
  const backend = worst(backends, ({ total }) => share(total.repaired, total.answered));
  if (!backend) return finding("good", "Repaired most", "None", "No reply has been repaired.", query);
  const { name, total } = backend;
  const [commonest] = ranked(repairs.filter((each) => each.backend === name && catalog.get(each.name)?.of === "reply"));
  let detail = `${percent(total.repaired, total.answered)} of its replies`;
  if (commonest) detail += `, most often \`${commonest.name}\``;
  return finding("repair", "Repaired most", name, prose(`${detail}.`), { ...query, backend: name });
}
