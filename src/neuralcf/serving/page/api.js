// Requests to the server, and keeping up with the model that it serves.

import { $, counted } from "./dom.js";
import { redraw, served } from "./state.js";

const WATCH_MILLISECONDS = 2000;
const NOTICE_MILLISECONDS = 10000;
const PATIENCE_MILLISECONDS = { "page/about": 10000, otherwise: 60000 }; // a cut network may never refuse
const PASSING_STATUSES = [401, 429, 502, 503, 504];
const contactListeners = [];
let key = null;
let wrongKeys = 0;
let noticeTimer;

export class Refusal extends Error {}

export const causeOf = (error) => (error instanceof Refusal ? error.message : "The server does not answer. The page will keep trying.");

// Returns whether the same request may well work in a moment.
export const mayPass = (error) => !(error instanceof Refusal) || PASSING_STATUSES.includes(error.status);

// Calls a listener each time that the server is seen to answer.
export function onContact(listener) {
  contactListeners.push(listener);
}

async function send(path, body) {
  const headers = { "Content-Type": "application/json", "X-Neuralcf-Page": "1", ...(key && { Authorization: `Bearer ${key}` }) };
  const signal = AbortSignal.timeout(PATIENCE_MILLISECONDS[path] ?? PATIENCE_MILLISECONDS.otherwise);
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  if (response.status === 401) askForKey();
  const result = await response.json();
  if (!response.ok) throw Object.assign(new Refusal(result.detail), { status: response.status });
  return result;
}

// An answer from another model than the page's is not shown: the whole page moves to that model first.
export async function request(path, body) {
  const result = await send(path, body);
  if (result.model_id !== served.about.model_id) await checkServer();
  if (result.model_id !== served.about.model_id) throw Object.assign(new Refusal("The model is being replaced."), { status: 503 });
  return result;
}

// Sends one event to the store, draws the page again with it, and then shows `success`.
export async function record(event, success) {
  try {
    await send("events", { events: [event] });
  } catch (error) {
    return showNotice(`The click was not recorded. ${error instanceof Refusal ? error.message : ""}`);
  }
  await checkServer();
  showNotice(success);
}

// Returns what is known of these items, in the same order.
export async function describe(ids) {
  return ids.length ? (await request("page/items", { items: ids })).items : [];
}

// Asks the server what it serves, and draws the page again if that has changed. Returns the error, if any.
async function checkServer() {
  let about, problems;
  try {
    ({ problems, ...about } = await send("page/about"));
  } catch (error) {
    showBanner("error", error.status === 401 ? "" : causeOf(error));
    return error;
  }
  const refusals = Object.entries(problems).map(([file, cause]) =>
    file === "store" ? `${cause} Lists come from memory until it is back.` :
    `The new file was refused. ${cause} ${file === "model" ? `Model ${about.model_id} still answers.` : "The last good file is still in use."}`);
  showBanner("error", refusals.join(" "));
  $("unlock").hidden = true;
  document.querySelector("main").hidden = false;
  if (JSON.stringify(about) !== JSON.stringify(served.about)) follow(about);
  for (const listener of contactListeners) listener();
}

function follow(about) {
  const before = served.about ?? about;
  if (before.model_id !== about.model_id) {
    showNotice(`The model was replaced. The page now shows ${about.model} ${about.model_id}.`);
  } else if (before.catalog_checksum !== about.catalog_checksum) {
    showNotice(`The items or their stock have changed, so the list was updated. ${counted(about.offered, "item")} can now be listed.`);
  }
  served.about = about;
  const items = counted(about.items, "item") + (about.offered < about.items ? ` (${about.offered.toLocaleString("en")} on offer)` : "");
  const facts = [`${about.model} ${about.model_id}`, counted(about.users, "user"), items, counted(about.events, "event")];
  $("about").textContent = [...facts, about.live && "live"].filter(Boolean).join(" · ");
  redraw();
}

export async function watchServer() {
  try {
    if ($("unlock").hidden) await checkServer();
  } finally {
    setTimeout(watchServer, WATCH_MILLISECONDS);
  }
}

function showBanner(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text; // a screen reader repeats every change
}

function showNotice(text) {
  showBanner("notice", text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(showBanner, NOTICE_MILLISECONDS, "notice", "");
}

function askForKey() {
  if (!$("unlock").hidden) return;
  $("key-fault").textContent = key ? "The server no longer accepts the key that you gave." : "";
  wrongKeys = 0;
  document.querySelector("main").hidden = true;
  $("unlock").hidden = false;
  $("key").focus();
}

$("unlock").onsubmit = async (event) => {
  event.preventDefault();
  key = $("key").value.trim();
  $("key").value = "";
  $("key").focus();
  const error = await checkServer();
  if (error?.status !== 401) return;
  wrongKeys += 1;
  $("key-fault").textContent = wrongKeys > 1 ? `That key is wrong too. You have tried ${wrongKeys} keys.` : "That key is wrong.";
};

addEventListener("online", () => $("unlock").hidden && checkServer());
