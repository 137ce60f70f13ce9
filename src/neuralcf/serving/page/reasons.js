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
  const { items } = await listFor(state);
  const item = state.item ?? items[0]?.item;
  if (item === undefined) return [note("There is no item to explain.")];
  const open = button(() => openSubject({ view: "product", product: item, item: null }), "Open this product");
  open.className = "link";
  if (kindOf(state) === "similar") {
    const [described] = await describe([item]);
    return [heading(described), element("p", "summary", "The model finds the two items alike, by who took them or by how they are described."), open];
  }
  const { user, history, basket } = who(state);
  const stranger = user || basket ? undefined : []; // an empty history asks about a stranger
  const explanation = await request("explain", { user, history: history ?? stranger, basket, ...situation(state), item });
  return [heading(explanation), element("p", "summary", explanation.summary), ...charts(explanation), open];
}

function heading(item) {
  return Object.assign(element("h2", "", `Why “${displayName(item)}”?`), { id: "why" });
}

function charts({ causes, exact }) {
  const largest = Math.max(...causes.map(({ lift }) => Math.abs(lift)));
  const decimals = Math.min(Math.max(2 - Math.floor(Math.log10(largest)), 0), 8);
  const chart = (title, rows) => (rows.length ? [element("h3", "", title), element("ol", "", ...rows.map(bar))] : []);

  function bar({ cause, lift, fact }) {
    const shape = element("span", `bar ${lift < 0 ? "down" : "up"}`);
    shape.style.width = `${(100 * Math.abs(lift)) / largest}%`;
    const figure = element("span", "figure", `${lift < 0 ? "−" : "+"}${Math.abs(lift).toFixed(decimals)}`);
    return element("li", "lift", element("span", "name", cause), shape, figure, fact && element("span", "note fact", fact));
  }

  return [
    ...chart("Counts for it", causes.filter(({ lift }) => lift > 0)),
    ...chart("Counts against it", causes.filter(({ lift }) => lift < 0).reverse()),
    causes.length > 0 && note(`A longer bar moves the score ${exact ? "more" : "more, by the model's own estimate"}. All have one scale.`),
  ];
}

panel($("reasons"), { subject: (state) => [subjectOf(state), state.item], details: questionOf, draw });
