// The second panel: the list for the present state.

import { describe, record, request } from "./api.js";
import { $, button, displayName, element, markPressed, note, picture } from "./dom.js";
import { panel } from "./panel.js";
import { change, readState, served, situation, who } from "./state.js";

const SOURCES = { model: "From the model.", history: "From the picks.", popular: "Popular items, as for a stranger." };
const TABS = {
  similar: "Items that could stand in for it, the most alike first.",
  together: "What goes with it in a cart.",
  audience: "The users who are most likely to take it, of those who have not.",
};
let latest = {};

const recordsClicks = ({ view, user }) => served.about.recorded !== null && view === "user" && user !== null;

export const kindOf = ({ view, tab }) => (view === "product" ? tab : view);
export const subjectOf = (state) => [kindOf(state), who(state)];

// Returns the route and the body of the request for a state's list.
export function questionOf(state) {
  const { product, filter, cap, diversity, seen } = state;
  const rules = { filter: filter.split(";").filter((part) => part.trim()), max_per: cap ? { [cap]: 2 } : undefined };
  if (!rules.filter.length) delete rules.filter;
  if (kindOf(state) === "similar") return ["similar", { item: product, ...rules }];
  if (kindOf(state) === "audience") return ["audience", { item: product, ...situation(state) }];
  const repeats = ["user", "visitor"].includes(state.view) ? seen : undefined;
  return ["recommend", { ...who(state), ...situation(state), ...rules, diversity: Number(diversity), seen: repeats }];
}

// Returns the answer to that request, which the list and the reasons share.
export function listFor(state) {
  const key = JSON.stringify([served.about, questionOf(state)]);
  if (latest.key !== key) {
    latest = { key, answer: request(...questionOf(state)) };
    latest.answer.catch(() => { latest = {}; });
  }
  return latest.answer;
}

const sourceOf = ({ view }, source) => (view === "user" && source === "history" ? "From the model and their latest events." : SOURCES[source]);

async function draw(state) {
  if (state.view === "product" && state.product === null) return [note("Choose a product first.")];
  const [route, { at, context, ...plain }] = questionOf(state);
  const [{ items = [], users = [], source, notices = [] }, baseline] = await Promise.all([
    listFor(state),
    route === "recommend" && (at || context) ? request(route, plain) : null,
  ]);
  const described = served.about.images ? await describe(items.map((entry) => entry.item)) : [];
  const rows = [
    ...items.map((entry, position) => itemRow(entry, baseline?.items, described[position])),
    ...users.map((entry) => userRow(entry, state.product)),
  ];
  const notes = [state.view === "product" ? TABS[state.tab] : sourceOf(state, source), ...notices];
  if (recordsClicks(state)) notes.push("This server is live: click an item to record that this user took it.");
  if (!rows.length) notes.push("Nothing is left to list.");
  else if (baseline) notes.push(`Marks show the moves that ${[at, context && "this context"].filter(Boolean).join(" and ")} made.`);
  return [note(notes.join(" ")), element("ol", "", ...rows.map((one) => element("li", "", one)))];
}

function row(onclick, { rank, score }, name, mark) {
  return button(onclick, element("span", "figure rank", `${rank}`), name, mark, element("span", "figure", score.toFixed(Math.abs(score) < 100 ? 2 : 0)));
}

function itemRow(entry, baseline, described) {
  const before = baseline?.find((other) => other.item === entry.item);
  const rise = before ? before.rank - entry.rank : Infinity;
  const mark = !baseline || !rise ? "" : before ? `${rise > 0 ? "▲" : "▼"} ${Math.abs(rise)}` : "new";
  const name = element("span", "named", picture(described), element("span", "name", displayName(entry)), entry.title && element("small", "", entry.item));
  const select = () => {
    const state = readState();
    if (recordsClicks(state)) return record({ user: state.user, item: entry.item });
    change({ item: entry.item });
    const card = $("reasons").parentElement;
    if (card.offsetTop > $("list").offsetTop) card.scrollIntoView(); // on a narrow screen it is below the list
  };
  return Object.assign(row(select, entry, name, element("span", `figure ${rise > 0 ? "up" : "down"}`, mark)), { value: entry.item });
}

function userRow(entry, product) {
  const open = () => change({ view: "user", user: entry.user, item: product });
  return row(open, entry, element("span", "name", `User ${entry.user}`), element("span", ""));
}

panel($("list"), {
  subject: subjectOf,
  details: questionOf,
  draw,
  after: ({ item }) => markPressed($("list"), item ?? $("list").querySelector("button[value]")?.value),
});
