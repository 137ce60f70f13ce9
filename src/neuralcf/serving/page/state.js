// The page's one state lives in the address, after the #. Everything on the page is drawn from it,
// and from what the server says of its model.

export const served = { about: null };

const LISTS = { visitor: "pick", cart: "cart" };
const DAYS = ["", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const listeners = [];

const folded = (text) => text?.trim().normalize("NFKC").toLowerCase();
const isAlike = (one, other) => folded(one) === folded(other);

// Returns the state. What the present model cannot use is left out, and comes back with one that can.
export function readState() {
  const { about } = served;
  const address = new URLSearchParams(location.hash.slice(1));
  const oneOf = (name, choices) => choices.find((choice) => isAlike(choice, address.get(name))) ?? choices[0];
  const upTo = (name, most) => {
    const number = Number.parseFloat(address.get(name));
    return number >= 0 && number <= most ? number : null;
  };
  const hour = about.hour ? upTo("hour", 23) : null;
  const categories = Object.keys(about.columns).filter((name) => about.columns[name].is_category);
  const view = oneOf("view", ["user", "visitor", "cart", "product"]);
  const context = Object.entries(about.context).map(([name, { values = [] }]) => {
    const given = address.get(`context.${name}`);
    return [name, values.find((value) => isAlike(value, given)) ?? given];
  });
  return {
    page: oneOf("page", ["explore", "results"]),
    event: address.get("event") ?? "",
    view,
    user: address.get("user") ?? about.first_user,
    older: Math.floor(upTo("older", 2 ** 31) ?? 0),
    picksName: LISTS[view],
    picks: address.getAll(LISTS[view]),
    product: address.get("product"),
    tab: oneOf("tab", ["similar", "together", "audience"]),
    day: about.weekday ? oneOf("day", DAYS) : "",
    hour: hour === null ? "" : `${Math.floor(hour)}`,
    context: Object.fromEntries(context.filter(([, value]) => value)),
    filter: address.get("filter") ?? "",
    cap: oneOf("cap", ["", ...categories]),
    diversity: `${upTo("diversity", 1) ?? 0}`,
    seen: oneOf("seen", ["exclude", "include", "only"]),
    item: address.get("item"),
  };
}

// Changes some of the state. An empty value is removed. Without `isStep`, Back passes over the change.
export function change(values, isStep = true) {
  const address = new URLSearchParams(location.hash.slice(1));
  const { view, user } = readState();
  if (view === "user" && user !== null) address.set("user", user); // another model may have another first user
  if ("user" in values) address.delete("older");
  for (const [name, value] of Object.entries(values)) {
    address.delete(name);
    for (const one of [value].flat()) if (one !== null && one !== "") address.append(name, one);
  }
  history[isStep ? "pushState" : "replaceState"](null, "", `#${address}`);
  redraw();
}

export function onChange(listener) {
  listeners.push(listener);
}

export function redraw() {
  if (served.about) for (const listener of listeners) listener(readState());
}

// Returns the fields of a request that say whom a list is for.
export function who({ view, user, picks, product }) {
  const given = picks.length ? picks : undefined;
  return { user: { user }, visitor: { history: given }, cart: { basket: given }, product: { basket: [product] } }[view];
}

// Returns the fields that say when, and in what context.
export function situation({ day, hour, context }) {
  const at = [day, hour && `${hour.padStart(2, "0")}:00`].filter(Boolean).join(" ");
  return { at: at || undefined, context: Object.keys(context).length ? context : undefined };
}

addEventListener("popstate", redraw);
