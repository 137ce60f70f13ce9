// The third panel: why the chosen item, or else the first, has its place.

import { describe, request } from "./api.js";
import { $, button, displayName, element, note } from "./dom.js";
import { kindOf, listFor, questionOf, subjectOf } from "./list.js";
import { panel } from "./panel.js";
import { situation, who } from "./state.js";
import { openSubject } from "./subject.js";

async function draw(state) {
  if (state.view === "product" && state.product === null) return [];
  if (kindOf(state) === "audience") return [note("Choose a user, to see why this product suits them.")];
  const { items, source } = await listFor(state);
  const item = state.item ?? items[0]?.item;
  if (item === undefined) return [note("There is no item to explain.")];
  const open = button(() => openSubject({ view: "product", product: item, item: null }), "Open this product");
  open.className = "link";
  if (kindOf(state) === "similar" || source === "popular") {
    const [described] = await describe([item]);
    const why = source ? "It is popular. Only a personal list has more reasons." : "It is taken by the same users, or is described alike.";
    return [heading(described), element("p", "summary", why), open];
  }
  const explanation = await request("explain", { ...who(state), ...situation(state), item });
  return [heading(explanation), element("p", "summary", explanation.summary), ...charts(explanation), open];
}

function heading(item) {
  return Object.assign(element("h2", "", `Why “${displayName(item)}”?`), { id: "why" });
}

function charts({ causes, paths, exact }) {
  const largest = Math.max(...causes.map(({ lift }) => Math.abs(lift)));
  const decimals = Math.min(Math.max(2 - Math.floor(Math.log10(largest)), 0), 8);
  const chart = (title, rows) => (rows.length ? [element("h3", "", title), element("ol", "", ...rows.map(bar))] : []);

  function bar({ cause, lift }) {
    const shape = element("span", `bar ${lift < 0 ? "down" : "up"}`);
    shape.style.width = `${(100 * Math.abs(lift)) / largest}%`;
    const figure = element("span", "figure", `${lift < 0 ? "−" : "+"}${Math.abs(lift).toFixed(decimals)}`);
    return element("li", "lift", element("span", "name", cause), shape, figure);
  }

  const through = paths.map((path) => element("li", "name", `${displayName(path)}${path.user === null ? "" : `, by user ${path.user}`}`));
  return [
    ...chart("Counts for it", causes.filter(({ lift }) => lift > 0)),
    ...chart("Counts against it", causes.filter(({ lift }) => lift < 0).reverse()),
    causes.length > 0 && note(`A longer bar moves the score ${exact ? "more" : "more, by the model's own estimate"}. All have one scale.`),
    ...(paths.length ? [element("h3", "", "Others took it with"), element("ol", "", ...through)] : []),
  ];
}

panel($("reasons"), { subject: (state) => [subjectOf(state), state.item], details: questionOf, draw });
