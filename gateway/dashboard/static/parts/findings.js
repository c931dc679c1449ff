// The three questions that an operator comes with, each answered by a backend's name.

import { h, prose } from "../lib/dom.js";
import { duration, percent } from "../lib/format.js";
import { link } from "../lib/route.js";
import { inTrouble, stateOf, waits } from "./backends.js";
import { catalog, ranked } from "./repair.js";
import { currentSpan } from "./span.js";

export const findings = (overview) => [slowest(overview), failing(overview), repaired(overview)];

function worst(backends, score) {
  return backends.filter((each) => score(each) > 0).sort((a, b) => score(b) - score(a))[0];
}

const finding = (tone, question, answer, detail, query) =>
  h(
    `a.card.finding.${tone}`,
    { href: link("requests", { ...query, span: currentSpan() }) },
    h("h2", question),
    h("b.name", answer),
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
  const backend = worst(backends, (each) => inTrouble(each) + (each.total.failed / each.total.count || 0));
  if (!backend) return finding("good", "Failing most", "None", "No attempt has failed.", { show: "errors" });
  const { name, total, waiting, last_fault: fault } = backend;
  const detail = [
    inTrouble(backend) && `${stateOf(backend)[1]}. `,
    inTrouble(backend) && waiting > 0 && `${waits(backend)}. `,
    total.failed > 0 && `${percent(total.failed, total.count)} of attempts failed. `,
    fault && prose(`Last: ${fault}.`),
  ];
  return finding("bad", "Failing most", name, detail, { backend: name, show: total.failed ? "errors" : null });
}

/** Only repairs that were made to its replies count against a backend. */
function repaired({ backends, repairs }) {
  const query = { show: "repaired", of: "reply" };
  const backend = worst(backends, ({ total }) => total.repaired / total.answered);
  if (!backend) return finding("good", "Repaired most", "None", "No reply has been repaired.", query);
  const { name, total } = backend;
  const [commonest] = ranked(repairs.filter((each) => each.backend === name && catalog.get(each.name)?.of === "reply"));
  const detail = [
    `${percent(total.repaired, total.answered)} of its replies`,
    commonest && [", most often ", h("code", commonest.name)],
    ".",
  ];
  return finding("repair", "Repaired most", name, detail, { ...query, backend: name });
}
