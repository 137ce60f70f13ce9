// Requests to the server, and keeping up with the model that it serves.

import { $, counted } from "./dom.js";
import { redraw, served } from "./state.js";

const WATCH_MILLISECONDS = 2000;
let key = null;

export class Refusal extends Error {}

export const causeOf = (error) => (error instanceof Refusal ? error.message : "The server does not answer.");

async function send(path, body) {
  const headers = { "Content-Type": "application/json", "X-Neuralcf-Page": "1", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  if (response.status === 401) askForKey();
  const result = await response.json();
  if (!response.ok) throw Object.assign(new Refusal(result.detail), { status: response.status });
  return result;
}

// An answer from another model than the page's is not shown: the whole page moves to that model first.
export async function request(path, body) {
  const result = await send(path, body);
  if (result.model_id !== served.about.model_id) await checkServer();
  if (result.model_id !== served.about.model_id) throw new Refusal("The model is being replaced.");
  return result;
}

// Sends one event to the store, and draws the page again with it.
export async function record(event) {
  try {
    await send("events", { events: [event] });
  } catch (error) {
    return showBanner("error", causeOf(error));
  }
  await checkServer();
}

// Returns what is known of these items, in the same order.
export async function describe(ids) {
  return ids.length ? (await request("page/items", { items: ids })).items : [];
}

async function checkServer() {
  let about, problems;
  try {
    ({ problems, ...about } = await send("page/about"));
  } catch (error) {
    return showBanner("error", error.status === 401 ? "" : causeOf(error));
  }
  const refusals = Object.entries(problems).map(([file, cause]) =>
    file === "store" ? `${cause} Lists come from memory until it is back.` :
    `The new file was refused. ${cause} ${file === "model" ? `Model ${about.model_id} still answers.` : "The last good one holds."}`);
  showBanner("error", refusals.join(" "));
  $("unlock").hidden = true;
  document.querySelector("main").hidden = false;
  if (JSON.stringify(about) === JSON.stringify(served.about)) return;
  if (served.about && served.about.model_id !== about.model_id) {
    showBanner("notice", `The model was replaced. The page now shows ${about.model} ${about.model_id}.`);
  }
  served.about = about;
  const sizes = [counted(about.users, "user"), counted(about.items, "item"), counted(about.events, "event")];
  $("about").textContent = [`${about.model} ${about.model_id}`, ...sizes].join(" · ");
  redraw();
}

export async function watchServer() {
  if ($("unlock").hidden) await checkServer();
  setTimeout(watchServer, WATCH_MILLISECONDS);
}

function showBanner(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text; // a screen reader repeats every change
}

function askForKey() {
  if (key) $("key-note").textContent = "That key is wrong.";
  document.querySelector("main").hidden = true;
  $("unlock").hidden = false;
  $("key").focus();
}

$("unlock").onsubmit = (event) => {
  event.preventDefault();
  key = $("key").value.trim();
  $("key").value = "";
  served.about = null;
  checkServer();
};
