// The three questions that an operator comes with, each answered by a backend's name.

import { h } from "../lib/dom.js";
import { duration, percent } from "../lib/format.js";
import { link } from "../lib/route.js";
import { stateOf } from "./backends.js";
import { ranked } from "./repair.js";

export const findings = (overview) => [slowest(overview), failing(overview), repaired(overview)];

function worst(backends, score) {
  return backends.filter((each) => score(each) > 0).sort((a, b) => score(b) - score(a))[0];
}

const finding = (tone, question, answer, detail, query) =>
  h(
    `a.card.finding.${tone}`,
    { href: link("requests", query) },
    h("h2", question),
    h("b.clip", answer),
    h("p", detail),
  );

function slowest({ backends }) {
  const backend = worst(backends, ({ total }) => total.p50);
  if (!backend) return finding("idle", "Slowest", "No replies", "No backend has answered in this time.");
  const { p50, first_p50: first } = backend.total;
  const detail = `A reply takes ${duration(p50)}${first ? `, and its first token ${duration(first)}` : ""}.`;
  return finding("warn", "Slowest", backend.name, detail, { backend: backend.name });
}

function failing({ backends }) {
  const backend = worst(backends, ({ state, total }) => (state !== "healthy") + (total.failed / total.count || 0));
  if (!backend) return finding("good", "Failing most", "None", "No attempt has failed.", { show: "errors" });
  const { name, state, total, last_fault: fault } = backend;
  const detail = [
    state !== "healthy" && `${stateOf(backend)[1]}. `,
    total.failed && `${percent(total.failed, total.count)} of attempts failed. `,
    fault && `Last: ${fault}.`,
  ];
  return finding("bad", "Failing most", name, detail, { backend: name, show: "errors" });
}

function repaired({ backends, repairs }) {
  const backend = worst(backends, ({ total }) => total.repaired / total.answered);
  if (!backend) return finding("good", "Repaired most", "None", "No reply has needed a repair.", { show: "repaired" });
  const { name, total } = backend;
  const [commonest] = ranked(repairs.filter((each) => each.backend === name));
  const detail = [
    `${percent(total.repaired, total.answered)} of its replies, most often `,
    h("code", commonest.name),
    ".",
  ];
  return finding("repair", "Repaired most", name, detail, { backend: name, show: "repaired" });
}
