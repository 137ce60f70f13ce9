// The second panel: the list for the present state.

import { describe, record, request } from "./api.js";
import { $, button, displayName, element, markPressed, note, picture } from "./dom.js";
import { panel } from "./panel.js";
import { change, readState, served, situation, who } from "./state.js";
import { openSubject } from "./subject.js";

const SOURCES = { model: "Ranked for this user.", history: "Ranked for the picked items.", popular: "Popular items, as for a stranger." };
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
  const rules = { filter: filter.replace(/[;\s]+$/, "") || undefined, max_per: cap ? { [cap]: 2 } : undefined };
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
    latest.answer.catch(() => { if (latest.key === key) latest = {}; });
  }
  return latest.answer;
}

const sourceOf = ({ view }, source) => (view === "user" && source === "history" ? "Ranked for this user, with their latest events." : SOURCES[source]);

function whyEmpty(state) {
  if (kindOf(state) === "audience") return "No user is left to list.";
  if (state.filter) return "No item is left to list. Loosen the filter.";
  const isPerson = ["user", "visitor"].includes(state.view);
  return `No item is left to list.${isPerson ? " Try another choice of “Items they have”, under “Filters and variety”." : ""}`;
}

async function draw(state) {
  if (state.view === "product" && state.product === null) return [note("Choose a product first.")];
  const [route, { at, context, ...plain }] = questionOf(state);
  const [{ items = [], users = [], source, notices = [] }, baseline] = await Promise.all([
    listFor(state),
    route === "recommend" && (at || context) ? request(route, plain) : null,
  ]);
  const described = served.about.images ? await describe(items.map((entry) => entry.item)) : [];
  const rows = [
    ...items.map((entry, position) => itemRow(state, entry, baseline?.items, described[position])),
    ...users.map((entry) => userRow(entry, state.product)),
  ];
  const warnings = notices.map((notice) => element("p", "callout", notice));
  if (!rows.length) return warnings.length ? warnings : [element("p", "callout", whyEmpty(state))];
  const isVaried = route === "recommend" && Number(state.diversity) > 0;
  const moves = baseline && `Arrows show how ${[at, context && "this context"].filter(Boolean).join(" and ")} moved each item.`;
  return [
    recordsClicks(state) && element("p", "callout live", "This demo is live, on a generated log. Click an item to record that this user took it, and the list changes."),
    ...warnings,
    element("div", "caption", note([state.view === "product" ? TABS[state.tab] : sourceOf(state, source), isVaried && "Variety may put a lower score first.", moves].filter(Boolean).join(" ")), note("Score")),
    element("ol", "", ...rows),
  ];
}

function row(onclick, { rank, score }, name, mark) {
  const figure = element("span", "figure", score.toFixed(Math.abs(score) < 100 ? 2 : 0));
  return Object.assign(button(onclick, element("span", "figure rank", `${rank}`), name, mark, figure), { className: "row" });
}

function itemRow(state, entry, baseline, described) {
  const before = baseline?.find((other) => other.item === entry.item);
  const rise = before ? before.rank - entry.rank : Infinity;
  const mark = !baseline || !rise ? "" : before ? `${rise > 0 ? "▲" : "▼"} ${Math.abs(rise)}` : "new";
  const label = element("span", "", element("span", "name", displayName(entry)), " ", entry.title && element("small", "", entry.item));
  const explain = () => {
    change({ item: entry.item });
    const card = $("reasons").parentElement;
    if (card.offsetTop <= $("list").offsetTop) return;
    card.focus({ preventScroll: true }); // on a narrow screen it is below the list
    card.scrollIntoView();
  };
  // The second half of a double click would land on the row that has moved up.
  const take = (event) => event.detail < 2 &&
    record({ user: state.user, item: entry.item }, `Recorded that ${state.user} took “${displayName(entry)}”. The list has changed.`);
  const whole = row(recordsClicks(state) ? take : explain, entry, element("span", "named", picture(described), label), element("span", `figure ${rise > 0 ? "up" : "down"}`, mark));
  const why = recordsClicks(state) &&
    Object.assign(button(explain, "Why?"), { className: "link why", value: entry.item, ariaLabel: `Why ${displayName(entry)}?` });
  return element("li", "", Object.assign(whole, why ? {} : { value: entry.item }), why);
}

function userRow(entry, product) {
  const open = () => openSubject({ view: "user", user: entry.user, item: product });
  return element("li", "", row(open, entry, element("span", "name", `User ${entry.user}`), element("span", "")));
}

// Marks the row whose reasons are shown. If the chosen item is not in the list, the reasons say so.
function markChosen({ item }) {
  const listed = [...$("list").querySelectorAll("button[value]")].map((one) => one.value);
  markPressed($("list"), item ?? listed[0]);
  const isLoaded = $("list").ariaBusy === "false" && !$("list").querySelector(".failure");
  const isAbsent = isLoaded && item !== null && !listed.includes(item);
  if (isAbsent === $("absent").hasChildNodes()) return;
  const first = button(() => {
    $("reasons").parentElement.focus({ preventScroll: true });
    change({ item: null });
  }, "Explain the first item instead");
  $("absent").replaceChildren(...(isAbsent ? ["The item below is not in this list. ", Object.assign(first, { className: "link" })] : []));
}

$("back").onclick = () => {
  const chosen = $("list").querySelector("[aria-pressed=true]") ?? $("list");
  chosen.focus({ preventScroll: true });
  chosen.scrollIntoView({ block: "center" });
};

panel($("list"), { subject: subjectOf, details: questionOf, draw, after: markChosen });
