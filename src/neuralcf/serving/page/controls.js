// The controls. Each one changes the state, and is drawn from it; those that would do nothing are hidden.

import { request } from "./api.js";
import { $, element, markPressed } from "./dom.js";
import { kindOf } from "./list.js";
import { change, onChange, served } from "./state.js";

const byText = new Intl.Collator("en", { numeric: true }).compare;
const written = new WeakMap();
let builtFor = null;

function option(value, text = value) {
  return Object.assign(element("option", "", text), { value });
}

// Returns the control for a column of the context, and with it the suggestions of a search box.
function contextField(name, { kind, values }, number) {
  if (kind === "menu") return [element("select", "", option("", "any"), ...values.toSorted(byText).map((value) => option(value)))];
  const field = Object.assign(element("input", ""), { type: "text", autocomplete: "off", placeholder: kind === "number" ? "any number" : "any; type to search" });
  if (kind === "number") return [field];
  const suggestions = Object.assign(element("datalist", ""), { id: `context-${number}` });
  field.setAttribute("list", suggestions.id);
  field.oninput = field.onfocus = async () => {
    const text = field.value;
    const { matches = [] } = await request("page/search", { side: "context", column: name, text }).catch(() => ({}));
    if (text === field.value) suggestions.replaceChildren(...matches.map(({ id }) => option(id)));
  };
  return [field, suggestions];
}

// Builds the controls that depend on the model's columns.
function build(context, categories) {
  $("context").replaceChildren(...Object.entries(context).map(([name, column], number) => {
    const [field, suggestions] = contextField(name, column, number);
    field.name = name;
    field.onchange = () => change({ [`context.${name}`]: field.value });
    return element("label", "", element("span", "name", name), field, suggestions);
  }));
  $("cap").replaceChildren(option("", "no limit"), ...categories.map((name) => option(name)));
  $("cap").parentElement.hidden = !categories.length;
}

// Shows a value of the state in its field. Text that is still being typed stays, and a menu gains a value that it lacks.
function show(field, value) {
  if (field.type === "text" && field === document.activeElement && written.get(field) === value) return;
  written.set(field, value);
  field.value = value;
  if (field.selectedIndex !== -1) return;
  field.append(option(value, `${value} (not in the log)`));
  field.value = value;
}

onChange((state) => {
  const { about } = served;
  const kind = kindOf(state);
  const categories = Object.keys(about.columns).filter((name) => about.columns[name].is_category);
  const columns = JSON.stringify([about.context, categories]);
  if (builtFor !== columns) build(about.context, categories);
  builtFor = columns;
  const examples = Object.values(about.columns).slice(0, 2).map(({ example }) => example);
  $("filter").placeholder = `e.g. ${examples.join(" and ")}`;
  $("filter").parentElement.hidden = !examples.length && !state.filter;
  for (const name of ["view", "tab", "day"]) markPressed($(name), state[name]);
  for (const name of ["filter", "cap", "diversity", "seen"]) show($(name), state[name]);
  for (const field of $("context").querySelectorAll("[name]")) show(field, state.context[field.name] ?? "");
  $("hour").value = state.hour || -1;
  $("time").textContent = state.hour ? `${state.hour.padStart(2, "0")}:00` : "any";
  $("hour").ariaValueText = $("time").textContent;
  $("variety").textContent = state.diversity;

  $("tab").hidden = state.view !== "product";
  $("when").hidden = kind === "similar";
  $("day").hidden = !about.weekday;
  $("hour").parentElement.hidden = !about.hour;
  $("rules").hidden = kind === "audience";
  $("diversity").parentElement.hidden = kind === "similar";
  $("seen").parentElement.hidden = !["user", "visitor"].includes(kind);
  if (state.filter || state.cap || Number(state.diversity) || state.seen !== "exclude") $("rules").open = true;
});

for (const name of ["view", "tab", "day"]) {
  for (const choice of $(name).children) {
    choice.onclick = () => change({ [name]: choice.value, ...(name !== "day" && { item: null }) });
  }
}
for (const name of ["filter", "cap", "seen"]) $(name).onchange = () => change({ [name]: $(name).value, item: null });

// One drag of a slider is one step for Back.
for (const [name, none] of [["hour", "-1"], ["diversity", "0"]]) {
  let isDragging = false;
  $(name).oninput = () => {
    change({ [name]: $(name).value === none ? null : $(name).value }, !isDragging);
    isDragging = true;
  };
  $(name).onchange = () => { isDragging = false; };
}
