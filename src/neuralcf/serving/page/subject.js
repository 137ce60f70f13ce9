// The first panel: a user's history, a visitor's picks, a cart, or a product.

import { describe, request } from "./api.js";
import { $, button, counted, displayName, element, note, picture } from "./dom.js";
import { panel } from "./panel.js";
import { change, onChange, readState, who } from "./state.js";

async function userHistory({ user }) {
  if (user === null) return [note("This model knows sessions, and no users. Try it as a visitor.")];
  const { items, count, timezone } = await request("page/history", { user });
  const day = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: timezone });
  const rows = items.map((event) => {
    const facts = [event.rating !== null && `★ ${+event.rating.toFixed(2)}`, event.milliseconds !== null && day.format(event.milliseconds)];
    return element("li", "", element("span", "name", displayName(event)), element("small", "", facts.filter(Boolean).join(" · ")));
  });
  const heading = items.length < count ? `The latest ${items.length} of ${counted(count, "item")}.` : `${counted(count, "item")}, latest first.`;
  return [note(heading), element("ol", "rows", ...rows)];
}

async function pickedItems({ picks, picksName }) {
  if (!picks.length) return [note("Pick a few items above, and the list follows.")];
  const rows = (await describe(picks)).reverse().map((pick) => {
    const remove = button((event) => {
      if (event.detail > 1) return; // a double click's second half lands on the row that has moved up
      $("search").focus({ preventScroll: true });
      change({ item: null, [picksName]: readState().picks.filter((id) => id !== pick.item) });
    }, "✕");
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
  const facts = [["Taken by", counted(item.count, "user")], ...Object.entries(item.details)];
  const rows = facts.map(([name, value]) => element("li", "", element("small", "", name), element("span", "name", value)));
  return [element("p", "summary", item.title), picture(item), element("ol", "rows", ...rows)];
}

onChange(({ view, user, product }) => {
  const headings = { user: `User ${user ?? ""}`, visitor: "A new visitor", cart: "A cart", product: `Product ${product ?? ""}` };
  $("who").textContent = headings[view];
});

panel($("history"), {
  subject: (state) => [state.view, who(state)],
  draw: (state) => ({ user: userHistory, product: productFacts }[state.view] ?? pickedItems)(state),
});
