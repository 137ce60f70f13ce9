// Draws the document of `neuralcf results`, for the server's page and for a report alike. It needs uPlot.

import { counted, element, note } from "./dom.js";

const DAY_SECONDS = 86400;
const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);
const roundPercent = (share) => `${+(100 * share).toFixed(2)}%`;
const whole = (count) => (count === null ? "–" : count.toLocaleString("en"));
const card = (title, ...children) => element("section", "card", element("h2", "", title), ...children);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
const dayName = (seconds) => new Date(1000 * seconds).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });

// Returns the view's parts. `results` is null for a server that has no store.
export function resultsView(results) {
  if (!results?.lists) return [emptyState(results)];
  const { experiment: trial, earlier_experiments: earlier, days } = results;
  const armName = (row) => (!trial ? "All lists" : row.trial !== trial.id ? "Outside this trial" : row.arm === "model" ? "Model" : trial.against);
  return [
    trial ? trialCard(trial) : card("No trial is running", note("To compare the model with another, add --against trending or --against OTHER.ncf to neuralcf serve.")),
    card("Totals", element("p", "summary", `${counted(results.lists, "list")}, of which ${percent(results.click_rate)} had a click and ${percent(results.fallbacks / results.lists)} fell back to popular items.`)),
    element("div", "charts",
      chart("Click rate by day", days, armName, (rows) => sum(rows, (row) => row.click_rate * row.lists) / sum(rows, (row) => row.lists), percent, roundPercent),
      chart("Lists by day", days, armName, (rows) => sum(rows, (row) => row.lists), whole)),
    card("By day, placement and arm", daysTable(results, armName),
      note("Days are in UTC. A rate is the share of lists that led to at least one such event. Fell back counts the lists of popular items. Catalogue is the share of the items on offer that were shown.")),
    earlier.length && card("Earlier trials", ...earlier.map((one) => note(`From ${one.first_day} to ${one.last_day}: ${one.verdict}`))),
  ].filter(Boolean);
}

const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);

function emptyState(results) {
  const steps = [
    !results && "Run neuralcf serve with --store events.db, so that it records the lists that it gives.",
    "Ask POST /recommend for a user or a session. The requests of this page are not recorded.",
    "Send each click to POST /events, with the list_id of its list.",
    !results?.experiment && "To try the model against a control, add --against trending.",
  ];
  return card("No list has been recorded yet", element("ol", "steps", ...steps.filter(Boolean).map((step) => element("li", "", step))));
}

function trialCard(trial) {
  const design = trial.interleave ? "Each list is interleaved." : `The trial sends ${roundPercent(trial.share)} of the visitors to ${trial.against}.`;
  const deciding = trial.interleave ? "Favoured it" : trial.event ? `With ${trial.event}` : "Clicked";
  const rows = Object.entries(trial.arms).map(([arm, { visitors, successes }]) =>
    [arm === "model" ? "Model" : trial.against, whole(visitors), whole(successes), percent(visitors ? successes / visitors : null)]);
  return card(`The model against ${trial.against}`,
    Object.assign(element("p", "summary", trial.verdict), { id: "verdict" }),
    table("The arms", ["Arm", "Visitors", deciding, "Share"], rows, 1),
    note(`${design} Each visitor counts once, and the interval stays valid however often you look.`));
}

function daysTable({ days, event_types: types }, armName) {
  const header = ["Day", "Placement", "Arm", "Lists", "Visitors", "Click rate", ...types, "Fell back", "Catalogue"];
  const rows = days.toSorted((a, b) => b.day.localeCompare(a.day)).map((row) => [
    row.day, row.placement ?? "–", armName(row), whole(row.lists), whole(row.visitors), percent(row.click_rate),
    ...types.map((type) => percent(row.event_rates[type])), whole(row.fallbacks), percent(row.coverage),
  ]);
  const box = table("Results by day", header, rows, 3);
  box.classList.add("stacks");
  return box;
}

// Returns a table in a box that the keyboard can scroll. Columns from `firstFigure` on hold numbers.
function table(ariaLabel, header, rows, firstFigure) {
  const line = (tag, cells) => element("tr", "", ...cells.map((text, column) => {
    const cell = element(tag, column < firstFigure ? "" : "number", text);
    cell.dataset.heading = header[column]; // a narrow screen shows it in the cell
    return cell;
  }));
  const body = element("tbody", "");
  for (const row of rows) body.append(line("td", row));
  return Object.assign(element("div", "scrolls", element("table", "", element("thead", "", line("th", header)), body)), { tabIndex: 0, role: "region", ariaLabel });
}

// Returns a card with a line for each arm. The arrow keys move through the days, whose values the legend shows.
function chart(title, days, armName, value, format, formatTick = format) {
  const secondsOf = (row) => Date.parse(row.day) / 1000;
  const [first, last] = [secondsOf(days[0]), secondsOf(days.at(-1))];
  const times = Array.from({ length: (last - first) / DAY_SECONDS + 1 }, (_, day) => first + day * DAY_SECONDS);
  const arms = [...Map.groupBy(days, armName)].sort(([a], [b]) => (b === "Model") - (a === "Model"));
  const lines = arms.map(([, rows]) => {
    const byDay = Map.groupBy(rows, secondsOf);
    return times.map((time) => (byDay.has(time) ? value(byDay.get(time)) : null));
  });
  const axis = { stroke: () => colour("--faint"), grid: { stroke: () => colour("--line"), width: 1 }, ticks: { show: false } };
  const variableOf = (name) => (["Model", "All lists"].includes(name) ? "--accent" : name === "Outside this trial" ? "--faint" : "--down");
  const strokeOf = (name) => () => colour(variableOf(name));
  const styleOf = (_, series) => `var(${variableOf(arms[series - 1][0])})`;
  const box = Object.assign(element("div", "chart"), { tabIndex: 0, role: "group", ariaLabel: `${title}. The arrow keys choose a day.` });
  const plot = new uPlot({
    width: 280,
    height: 220,
    cursor: { y: false, drag: { x: false }, points: { fill: styleOf, stroke: styleOf } },
    legend: { markers: { stroke: styleOf, fill: styleOf } },
    scales: { x: { time: false, range: [first - DAY_SECONDS / 2, last + DAY_SECONDS / 2] }, y: { range: (_, low, high) => [0, 1.1 * high || 1] } },
    axes: [
      { ...axis, size: 30, space: 60, incrs: [1, 2, 7, 14, 28].map((count) => count * DAY_SECONDS), values: (_, ticks) => ticks.map(dayName) },
      { ...axis, size: 56, values: (_, ticks) => ticks.map(formatTick) },
    ],
    series: [
      { label: "Day", value: (_, time) => (time === null ? "–" : dayName(time)) },
      ...arms.map(([label], number) => ({ label, stroke: strokeOf(label), width: 2, dash: number ? [6, 4] : [], points: { show: true, fill: strokeOf(label) }, value: (_, one) => format(one ?? null) })),
    ],
  }, [times, ...lines], box);
  let day = times.length - 1;
  const showDay = () => {
    plot.setCursor({ left: plot.valToPos(times[day], "x"), top: 0 });
    plot.setLegend({ idx: day });
  };
  box.querySelector(".u-legend").ariaLive = "polite";
  box.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    day = Math.min(Math.max(day + step, 0), times.length - 1);
    showDay();
  };
  const theme = matchMedia("(prefers-color-scheme: dark)");
  theme.onchange = () => plot.redraw();
  const resizes = new ResizeObserver(() => requestAnimationFrame(() => {
    if (!box.isConnected) {
      resizes.disconnect();
      theme.onchange = null;
      return plot.destroy();
    }
    plot.batch(() => plot.setSize({ width: box.clientWidth, height: 220 }));
    showDay();
  }));
  resizes.observe(box);
  return card(title, box);
}
