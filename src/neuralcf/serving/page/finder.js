// The search box, which finds a user, or an item to pick or to look at.

import { causeOf, mayPass, onContact, request } from "./api.js";
import { $, button, counted, element } from "./dom.js";
import { change, onChange, readState } from "./state.js";

const PROMPTS = {
  user: "Find a user by id",
  visitor: "Add an item by title or id",
  cart: "Add an item to the cart",
  product: "Find a product by title or id",
};
let searches = 0;
let mayRecover = false;

// With `mayChoose`, an id that was typed in full is chosen at once, and so is the only item that matches.
async function search(mayChoose) {
  const side = readState().view === "user" ? "user" : "item";
  const text = $("search").value.trim();
  const number = ++searches;
  const { matches = [], total = 0, error } = await request("page/search", { side, text }).catch((error) => ({ error }));
  if (number !== searches) return;
  mayRecover = Boolean(error) && mayPass(error);
  const isExact = matches[0]?.id === text;
  if (mayChoose && (isExact || (side === "item" && total === 1))) return choose(matches[0].id);

  let heading = "";
  if (error) heading = causeOf(error);
  else if (side === "user" && text && !isExact) heading = `No user ${text}.${total ? " Near matches:" : ""}`;
  else if (!total) heading = "Nothing matches.";
  const more = total > matches.length && `${(total - matches.length).toLocaleString("en")} more. Type more to narrow them.`;
  const line = (words) => (words ? [element("li", "note", words)] : []);
  $("matches").replaceChildren(...line(heading), ...matches.map((match) => matchRow(match, side)), ...line(more));
  $("matches").hidden = !$("finder").contains(document.activeElement);
}

function matchRow({ id, title, count }, side) {
  const facts = [title && id, counted(count, side === "user" ? "item" : "user")].filter(Boolean).join(" · ");
  return element("li", "", button(() => choose(id), element("span", "name", title || id), element("small", "", facts)));
}

function choose(id) {
  const { view, picks, picksName } = readState();
  $("search").focus();
  clear();
  change({ item: null, [picksName ?? view]: picksName ? [...picks.filter((pick) => pick !== id), id] : id });
}

function clear() {
  searches += 1;
  $("search").value = "";
  $("matches").hidden = true;
  $("matches").replaceChildren();
}

onChange(({ view }) => {
  if ($("search").placeholder === PROMPTS[view]) return;
  $("search").placeholder = $("search").ariaLabel = PROMPTS[view];
  clear();
});

onContact(() => mayRecover && !$("matches").hidden && search(false));
$("search").oninput = $("search").onclick = () => search(false);
$("matches").onmousedown = (event) => event.preventDefault(); // the box keeps the focus, for the next pick
$("finder").addEventListener("focusout", (event) => {
  if (!$("finder").contains(event.relatedTarget)) $("matches").hidden = true;
});
$("finder").onkeydown = (event) => {
  const focusable = [$("search"), ...$("matches").querySelectorAll("button")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing) return;
  if (step) {
    event.preventDefault();
    if ($("matches").hidden) search(false);
    else focusable[focusable.indexOf(event.target) + step]?.focus();
  } else if (event.key === "Escape") {
    event.preventDefault(); // or the box is emptied, which searches again
    $("search").focus();
    $("matches").hidden = true;
  } else if (event.key === "Enter" && event.target === $("search")) {
    search(true);
  }
};
