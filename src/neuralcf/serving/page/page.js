// Ids and titles are other people's text. They reach the page only as text nodes, never as markup.

const DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const SOURCE_LABELS = { model: "from the model", history: "from the picks", popular: "popular items" };
const INPUT_LABELS = {
  weekday: "The weekday", hour: "The hour", context: "The context", user_features: "The user's features",
  item_features: "The item's features", history: "The recent history", trend: "Its trend", repeats: "Taken before",
};

const state = { key: null, visitor: false, user: null, picks: [], day: null, item: null };
const $ = (id) => document.getElementById(id);
const displayName = (entry) => entry.title || entry.item;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function createButton(onclick, ...children) {
  return Object.assign(createElement("button", "", ...children), { type: "button", onclick });
}

function markPressed(buttons, pressed) {
  for (const one of buttons) one.setAttribute("aria-pressed", one === pressed);
}

// Requests to the server

class HttpError extends Error {}

async function request(path, body) {
  const headers = { "Content-Type": "application/json", ...(state.key && { Authorization: `Bearer ${state.key}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  if (response.status === 401) showKeyForm();
  const result = await response.json();
  if (!response.ok) throw Object.assign(new HttpError(result.detail), { status: response.status });
  $("error").hidden = true;
  return result;
}

function showError(error) {
  if (error.status === 401) return;
  $("error").textContent = error instanceof HttpError ? error.message : "The server does not answer. Is it running?";
  $("error").hidden = false;
}

// One request of a kind at a time, so a dragged slider floods nothing. An outdated answer is not shown.
function latestOnly(load, show) {
  let requested = 0;
  let running = null;
  async function run() {
    for (let loaded = null; loaded !== requested; ) {
      loaded = requested;
      try {
        const result = await load();
        if (loaded === requested) show(result);
      } catch (error) {
        showError(error);
      }
    }
    running = null;
  }
  return () => {
    requested += 1;
    return (running ??= Promise.resolve().then(run));
  };
}

function queryFields() {
  const subject = state.visitor ? { history: state.picks.map((pick) => pick.item) } : { user: state.user };
  return state.day === null ? subject : { ...subject, at: selectedTime() };
}

function selectedTime() {
  return `${DAYS[state.day]} ${$("hour").value.padStart(2, "0")}:00`;
}

// Choosing a user or a visitor's items

const search = latestOnly(
  () => request("page/search", { side: state.visitor ? "item" : "user", text: $("search").value }),
  ({ matches }) => {
    const rows = matches.map((match) => {
      const count = createElement("small", "", counted(match.count, state.visitor ? "user" : "item"));
      return createElement("li", "", createButton(() => chooseMatch(match), createElement("span", "name", match.title || match.id), count));
    });
    $("matches").replaceChildren(...(rows.length ? rows : [createElement("li", "note", "Nothing matches.")]));
    $("matches").hidden = !$("finder").contains(document.activeElement);
  },
);

function chooseMatch(match) {
  if (!state.visitor) state.user = match.id;
  else state.picks = [...state.picks.filter((pick) => pick.item !== match.id), { item: match.id, title: match.title }];
  $("search").value = "";
  $("matches").hidden = true;
  $("matches").replaceChildren();
  reloadPanels();
}

function removePick(pick) {
  state.picks = state.picks.filter((other) => other !== pick);
  reloadPanels();
}

function setVisitorMode(visitor) {
  state.visitor = visitor;
  markPressed([$("as-user"), $("as-visitor")], $(visitor ? "as-visitor" : "as-user"));
  const prompt = visitor ? "Add an item by title or id" : "Find a user by id";
  Object.assign($("search"), { value: "", placeholder: prompt, ariaLabel: prompt });
  $("matches").hidden = true;
  $("matches").replaceChildren();
  reloadPanels();
}

function reloadPanels() {
  state.item = null;
  loadHistory();
  loadList();
}

const loadHistory = latestOnly(
  async () => (state.visitor ? null : request("page/history", { user: state.user })),
  (history) => (history ? showHistory(history) : showPicks()),
);

function showHistory({ items, count, timezone }) {
  const day = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: timezone });
  $("who").textContent = `User ${state.user}`;
  $("history-note").textContent =
    items.length < count ? `The latest ${items.length} of ${counted(count, "item")}.` : `${counted(count, "item")}, latest first.`;
  $("history").replaceChildren(...items.map((event) => {
    const facts = [
      event.rating === null ? "" : `★ ${+event.rating.toFixed(2)}`,
      event.milliseconds === null ? "" : day.format(event.milliseconds),
    ];
    return createElement("li", "", createElement("span", "name", displayName(event)), createElement("small", "", facts.filter(Boolean).join(" · ")));
  }));
  $("history").scrollTop = 0;
}

function showPicks() {
  $("who").textContent = "A new visitor";
  $("history-note").textContent = state.picks.length
    ? `${counted(state.picks.length, "pick")}, latest first. The model keeps none of them.`
    : "Pick a few items above, and the list follows.";
  $("history").replaceChildren(...[...state.picks].reverse().map((pick) => {
    const remove = Object.assign(createButton(() => removePick(pick), "✕"), { ariaLabel: `Remove ${displayName(pick)}` });
    return createElement("li", "", createElement("span", "name", displayName(pick)), remove);
  }));
}

// Choosing a time

function setDay(day) {
  state.day = day;
  markPressed($("days").children, $("days").children[day === null ? 0 : day + 1]);
  $("time").textContent = day === null ? "any time" : selectedTime();
}

// The list

const loadList = latestOnly(
  async () => {
    const { at, ...subject } = queryFields();
    const [list, listWithoutTime] = await Promise.all([request("recommend", { ...subject, at }), at && request("recommend", subject)]);
    return { ...list, baseline: listWithoutTime?.items };
  },
  ({ items, source, notices = [], baseline }) => {
    const notes = [...notices];
    if (!items.length) notes.push("No item is left to recommend.");
    else if (baseline) notes.push(`Marks show the moves from any time to ${selectedTime()}.`);
    else if ($("when").disabled) notes.push("This model uses no weekday or hour.");
    else notes.push("Choose a weekday or an hour to see the list change.");
    $("source").textContent = SOURCE_LABELS[source];
    $("list-note").textContent = notes.join(" ");
    $("list").replaceChildren(...items.map((entry) => createElement("li", "", listRow(entry, baseline))));
    const position = Math.max(items.findIndex((entry) => entry.item === state.item), 0);
    selectItem(source === "popular" ? null : items[position], $("list").children[position]?.firstChild);
  },
);

function listRow(entry, baseline) {
  const before = baseline?.find((other) => other.item === entry.item);
  const rise = before ? before.rank - entry.rank : Infinity;
  const mark = !baseline || !rise ? "" : before ? `${rise > 0 ? "▲" : "▼"} ${Math.abs(rise)}` : "new";
  const row = createButton(
    () => { state.item = entry.item; selectItem(entry, row); },
    createElement("span", "figure rank", entry.rank),
    createElement("span", "name", displayName(entry)),
    createElement("span", `figure ${rise > 0 ? "up" : "down"}`, mark),
    createElement("span", "figure", entry.score.toFixed(Math.abs(entry.score) < 100 ? 2 : 0)),
  );
  row.title = `Item ${entry.item}`;
  return row;
}

// The reasons

let explainedEntry = null;

function selectItem(entry, row) {
  explainedEntry = entry;
  markPressed($("list").querySelectorAll("button"), entry && row);
  loadReasons();
}

const loadReasons = latestOnly(
  async () => {
    if (!explainedEntry) return { unavailable: "Only a personal list has reasons." };
    return request("explain", { ...queryFields(), item: explainedEntry.item }).catch((error) => {
      if (error.status !== 422) throw error;
      return { unavailable: error.message };
    });
  },
  (explanation) => {
    $("why").textContent = explanation.unavailable ? "Reasons" : `Why “${displayName(explanation)}”?`;
    $("reasons").replaceChildren(...(explanation.unavailable ? [createElement("p", "note", explanation.unavailable)] : explanationSections(explanation)));
  },
);

function explanationSections({ signals, reasons, inputs, paths, exact, method }) {
  const signed = (lift) => `${lift < 0 ? "−" : "+"}${Math.abs(lift).toFixed(3)}`;
  const others = Object.entries(inputs).sort((a, b) => b[1] - a[1]);
  const through = (path) => (path.user === null ? displayName(path) : `${displayName(path)}, through ${path.user}`);
  return [
    ...barChart("Because of", reasons.map((reason) => [displayName(reason), reason.lift]), signed,
      `${exact ? "Exact" : "An estimate"}. ${method}`),
    ...barChart("What each signal adds", Object.entries(signals), signed,
      "Exact. A lift is what that member of the blend gives this item beyond the average item."),
    ...barChart("What each input adds", others.map(([name, lift]) => [INPUT_LABELS[name] ?? name, lift]), signed,
      "Exact. A lift is how much lower the score is with that input hidden."),
    ...barChart("Paths in the graph", paths.map((path) => [through(path), path.weight]), (w) => w.toExponential(1),
      "These users took both items. A weight is the product of a path's edges."),
  ];
}

function barChart(heading, rows, format, note) {
  if (!rows.length) return [];
  const largest = Math.max(...rows.map(([, value]) => Math.abs(value))) || 1;
  const lines = rows.map(([name, value]) => {
    const bar = createElement("span", `bar ${value < 0 ? "down" : "up"}`);
    bar.style.width = `${(100 * Math.abs(value)) / largest}%`;
    return createElement("li", "lift", createElement("span", "name", name), bar, createElement("span", "figure", format(value)));
  });
  return [createElement("h3", "", heading), createElement("ol", "", ...lines), createElement("p", "note", note)];
}

// Start-up

function showKeyForm() {
  if (state.key) $("key-note").textContent = "That key is wrong.";
  document.querySelector("main").hidden = true;
  $("unlock").hidden = false;
  $("key").focus();
}

async function start() {
  const about = await request("page/about");
  const sizes = [counted(about.users, "user"), counted(about.items, "item"), counted(about.events, "event")];
  $("about").textContent = [about.model, ...sizes].join(" · ");
  $("when").disabled = !about.weekly;
  state.user ??= (await request("page/search", { side: "user", text: "" })).matches[0].id;
  $("unlock").hidden = true;
  document.querySelector("main").hidden = false;
  setDay(null);
  setVisitorMode(state.visitor);
}

$("days").append(...["Any", ...DAYS].map((name, position) =>
  createButton(() => { setDay(position ? position - 1 : null); loadList(); }, name)));
$("hour").oninput = () => { setDay(state.day ?? 0); loadList(); };
$("as-user").onclick = () => setVisitorMode(false);
$("as-visitor").onclick = () => setVisitorMode(true);
$("search").oninput = $("search").onclick = search;
$("matches").onmousedown = (event) => event.preventDefault(); // the box keeps the focus, for the next pick
$("finder").addEventListener("focusout", (event) => {
  if (!$("finder").contains(event.relatedTarget)) $("matches").hidden = true;
});
$("finder").onkeydown = async (event) => {
  const focusable = [$("search"), ...$("matches").querySelectorAll("button")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing) return;
  if (step) {
    event.preventDefault();
    if ($("matches").hidden) search();
    else focusable[focusable.indexOf(event.target) + step]?.focus();
  } else if (event.key === "Escape") {
    event.preventDefault(); // or the box is emptied, which searches again
    $("search").focus();
    $("matches").hidden = true;
  } else if (event.key === "Enter" && event.target === $("search")) {
    await search();
    $("matches").querySelector("button")?.click();
  }
};
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  state.key = $("key").value.trim();
  $("key").value = "";
  start().catch(showError);
};
start().catch(showError);
