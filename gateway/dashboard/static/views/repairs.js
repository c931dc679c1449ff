import { h, patch } from "../lib/dom.js";
import { empty, heading, section } from "../parts/blocks.js";
import { catalog, explained, ranked, ranking } from "../parts/repair.js";
import { getForSpan, spanChoice, spanInWords } from "../parts/span.js";

const GROUPS = [
  ["reply", "To replies", "What backends got wrong"],
  ["request", "To requests", "What a backend would have refused or misread"],
];

export function repairs(route, update) {
  const made = h("div");
  const all = explained(Object.fromEntries([...catalog.keys()].sort().map((name) => [name, "on"])));

  async function refresh() {
    const counts = (await getForSpan("overview")).repairs;
    const [found, observed] = [ranked(counts), ranked(counts, "observe")];
    const groups = GROUPS.map(([subject, title, meaning]) => {
      const own = found.filter(({ name }) => catalog.get(name)?.of === subject);
      return own.length > 0 && section(title, h("span", meaning), ranking(own));
    });
    if (observed.length)
      groups.push(section("Only observed", h("span", "Found, and left as they were"), ranking(observed)));
    const advice = "When weir has to mend a request or a reply, it shows here by backend and model.";
    patch(made, counts.length ? groups : empty(`No repairs in ${spanInWords()}`, advice));
  }

  const glossary = h("details.card", h("summary", `All ${catalog.size} repairs, explained`), all);
  return { title: "Repairs", node: h("div", heading("Repairs", spanChoice(update)), made, glossary), refresh };
}
