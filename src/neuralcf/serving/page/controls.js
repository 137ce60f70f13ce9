// The controls. Each one changes the state, and is drawn from it; those that would do nothing are hidden.

import { $, element, markPressed } from "./dom.js";
import { kindOf } from "./list.js";
import { change, onChange, served } from "./state.js";

let builtFor = null;

function option(value, text = value) {
  return Object.assign(element("option", "", text), { value });
}

// Builds the controls that depend on the model's columns.
function build({ context, columns }) {
  $("context").replaceChildren(...Object.entries(context).map(([name, values]) => {
    const field = values
      ? element("select", "", option("", "any"), ...values.map((value) => option(value)))
      : Object.assign(element("input", ""), { type: "number", step: "any", placeholder: "any" });
    field.name = name;
    field.onchange = () => change({ [`context.${name}`]: field.value });
    return element("label", "", element("span", "name", name), field);
  }));
  const categories = Object.keys(columns).filter((name) => columns[name]);
  $("cap").replaceChildren(option("", "no limit"), ...categories.map((name) => option(name)));
  $("cap").parentElement.hidden = !categories.length;
  const examples = Object.entries(columns).slice(0, 2).map(([name, values]) => (values ? `${name}=${values[0]}` : `${name}<5`));
  $("filter").placeholder = examples.join("; ");
  $("filter").parentElement.hidden = !examples.length;
}

onChange((state) => {
  const { about } = served;
  const kind = kindOf(state);
  if (builtFor !== about) build((builtFor = about));
  for (const name of ["view", "tab", "day"]) markPressed($(name), state[name]);
  for (const name of ["filter", "cap", "diversity", "seen"]) $(name).value = state[name];
  for (const field of $("context").querySelectorAll("[name]")) field.value = state.context[field.name] ?? "";
  $("hour").value = state.hour || -1;
  $("time").textContent = state.hour ? `${state.hour.padStart(2, "0")}:00` : "any";
  $("variety").textContent = state.diversity;

  $("tab").hidden = state.view !== "product";
  $("when").hidden = kind === "similar";
  $("day").hidden = !about.weekday;
  $("hour").parentElement.hidden = !about.hour;
  $("rules").hidden = kind === "audience";
  $("diversity").parentElement.hidden = kind === "similar";
  $("seen").parentElement.hidden = !["user", "visitor"].includes(kind);
  if (state.filter) $("filter").parentElement.hidden = false;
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
