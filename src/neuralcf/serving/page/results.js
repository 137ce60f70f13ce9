// The Results view: it asks the server for the results only while it is open.

import { request } from "./api.js";
import { $, element, markPressed, note } from "./dom.js";
import { panel } from "./panel.js";
import { resultsView } from "./results-view.js";
import { change, onChange, redraw, served } from "./state.js";

let refreshes = 0;

function offerTypes(types, chosen) {
  const option = (value) => Object.assign(element("option", "", value || "any click"), { value });
  $("event").replaceChildren(...[...new Set(["", ...types, chosen])].map(option));
  $("event").value = chosen;
}

async function draw({ page, event }) {
  if (page !== "results") return [];
  const { results, notices = [] } = await request("page/results", { event: event || undefined });
  offerTypes(results?.event_types ?? [], event);
  $("event").parentElement.hidden = !results?.experiment || $("event").length < 2;
  const isDemo = served.about.recorded !== null;
  return [
    isDemo && element("p", "callout", "This trial and its traffic are generated: invented visitors, who click what they later watched."),
    ...notices.map(note),
    ...resultsView(results),
  ];
}

onChange(({ page }) => {
  markPressed($("page"), page);
  for (const section of document.querySelectorAll("main > section")) section.hidden = (section.id === "results") !== (page === "results");
});
for (const choice of $("page").children) choice.onclick = () => served.about && change({ page: choice.value === "results" ? "results" : null });
$("event").onchange = () => change({ event: $("event").value });
$("refresh").onclick = () => {
  refreshes += 1;
  redraw();
};

panel($("figures"), { subject: ({ page }) => page, details: ({ event }) => [event, refreshes], followsChanges: false, draw });
