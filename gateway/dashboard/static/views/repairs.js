import { h, patch } from "../lib/dom.js";
import { empty, heading, section } from "../parts/blocks.js";
import { catalog, explained, ranked, ranking } from "../parts/repair.js";
import { getForSpan, spanChoice, spanInWords } from "../parts/span.js";

const ADVICE = "When weir has to mend a request or a reply, it shows here by backend and model.";

export function repairs(route, update) {
  const list = h("div");
  const names = [...catalog.keys()].sort();
  const all = explained(Object.fromEntries(names.map((name) => [name, "on"])));

  async function refresh() {
    const { repairs: counts } = await getForSpan("overview");
    patch(list, counts.length ? groups(counts) : empty(`No repairs in ${spanInWords()}`, ADVICE));
  }

  const glossary = h("details.card", h("summary", `All ${catalog.size} repairs, explained`), all);
  return { title: "Repairs", node: h("div", heading("Repairs", spanChoice(update)), list, glossary), refresh };
}

function groups(counts) {
  const madeTo = (subject) => ranked(counts).filter(({ name }) => catalog.get(name)?.of === subject);
  return [
    group("To replies", "What backends got wrong", madeTo("reply")),
    group("To requests", "What a backend would have refused or misread", madeTo("request")),
    group("Only observed", "Found, and left as they were", ranked(counts, "observe")),
  ];
}

function group(title, meaning, repairs) {
  return repairs.length > 0 && section(title, h("span", meaning), ranking(repairs));
}
