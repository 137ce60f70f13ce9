// The first panel: a user's history, a visitor's picks, a cart, or a product.

import { describe, request } from "./api.js";
import { $, button, counted, displayName, element, note, picture } from "./dom.js";
import { panel } from "./panel.js";
import { change, onChange, readState, who } from "./state.js";

const KINDS = { positive: "counts as a like", neutral: "counts as interest, not as a like", negative: "counts against the item", void: "is not counted" };
const OUTCOMES = { skipped: "skipped", rejected: "returned or rejected", cancelled: "cancelled" };
const whole = (count) => count.toLocaleString("en");

// Shows another user or product, and takes the reader there. On a narrow screen it is far above the list.
export function openSubject(values) {
  change(values);
  $("who").focus({ preventScroll: true });
  if ($("view").getBoundingClientRect().top < 0) scrollTo(0, 0);
}

// Returns a mark that says what an event was. A plain like has none, or only its quantity.
function markOf({ type, rating, quantity, outcome, kind }) {
  const amount = Math.abs(quantity) !== 1 && `× ${+Math.abs(quantity).toFixed(3)}`;
  const words = [quantity < 0 ? "return" : type, amount, OUTCOMES[outcome], rating !== null && `★ ${+rating.toFixed(2)}`].filter(Boolean);
  if (kind === "void" || (!words.length && kind !== "positive")) words.push(KINDS[kind].replace(/^is /, ""));
  if (kind === "positive" && words.length === 1 && words[0] === amount) return element("small", "", amount);
  return words.length > 0 && Object.assign(element("small", `mark ${kind}`, words.join(" · ")), { title: `This event ${KINDS[kind]}.` });
}

async function userHistory({ user, older }) {
  if (user === null) return [note("This model knows sessions, and no users. Try it as a visitor.")];
  const { events, count, offset, page_size: size, timezone } = await request("page/history", { user, offset: older });
  const day = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: timezone });
  const rows = events.map((event) => element("li", "",
    element("span", "name", displayName(event)), markOf(event), event.milliseconds !== null && element("small", "", day.format(event.milliseconds))));
  const list = Object.assign(element("ol", "rows", ...rows), { tabIndex: 0, ariaLabel: "Their events" });
  if (events.length === count) return [note(`${counted(count, "event")}, latest first.`), list];
  const step = (value, to, isPossible) => isPossible && Object.assign(button(() => change({ older: to || null }), value), { value, className: "link" });
  const last = offset + events.length;
  return [
    element("div", "pager", note(`Events ${whole(offset + 1)} to ${whole(last)} of ${whole(count)}, latest first.`),
      step("Newer", Math.max(offset - size, 0), offset > 0), step("Older", last, last < count)),
    list,
  ];
}

async function pickedItems({ picks, picksName }) {
  if (!picks.length) return [note("Pick a few items above, and the list follows.")];
  const rows = (await describe(picks)).reverse().map((pick) => {
    const remove = button((event) => {
      if (event.detail > 1) return; // a double click's second half lands on the row that has moved up
      $("search").focus({ preventScroll: true });
      change({ item: null, [picksName]: readState().picks.filter((id) => id !== pick.item) });
    }, "✕");
    remove.className = "remove";
    remove.ariaLabel = `Remove ${displayName(pick)}`;
    const id = element("small", "", "count" in pick ? pick.title && pick.item : "not in this model");
    return element("li", "", element("span", "name", displayName(pick)), id, remove);
  });
  return [note(`${counted(picks.length, "pick")}, latest first. The model keeps none of them.`), element("ol", "rows", ...rows)];
}

async function productFacts({ product }) {
  if (product === null) return [note("Find a product above, to see what is like it, what goes with it, and whom to tell.")];
  const [item] = await describe([product]);
  if (!("count" in item)) return [element("p", "failure", `No product ${product}.`)];
  const facts = [["Taken by", counted(item.count, "user")], ...item.details];
  const rows = facts.map(([name, value]) => element("li", "", element("small", "", name), element("span", "name", value)));
  return [
    item.title && element("p", "summary", item.title),
    !item.is_offered && element("p", "callout", "It is out of stock or has been removed, so no list holds it."),
    picture(item),
    Object.assign(element("ol", "rows facts", ...rows), { tabIndex: 0, ariaLabel: "Its features" }),
  ];
}

onChange(({ view, user, product }) => {
  const headings = { user: `User ${user ?? ""}`, visitor: "A new visitor", cart: "A cart", product: `Product ${product ?? ""}` };
  $("who").textContent = headings[view];
});

panel($("history"), {
  subject: (state) => [state.view, who(state)],
  details: ({ older }) => older,
  draw: (state) => ({ user: userHistory, product: productFacts }[state.view] ?? pickedItems)(state),
});
