// A panel shows the answer to the present state, or that it is loading, or why it failed. Never anything else.

import { causeOf } from "./api.js";
import { button, element, note } from "./dom.js";
import { onChange, readState, served } from "./state.js";

// `subject` and `details` pick what the panel depends on. While it loads, it is emptied if the subject has
// changed, and otherwise only dimmed. `draw` loads what it needs, and returns the panel's children.
export function panel(container, { subject, details = () => null, draw, after = () => {} }) {
  let shown = {};
  let isLoading = false;
  const keysOf = (state) => ({
    subject: JSON.stringify([served.about, subject(state)]),
    whole: JSON.stringify([served.about, subject(state), details(state)]),
  });

  function update(state) {
    const keys = keysOf(state);
    if (keys.whole === shown.whole) return after(state);
    if (keys.subject !== shown.subject) container.replaceChildren(note("Loading…"));
    // A dragged slider makes one request at a time, but a new subject does not wait for the last one's.
    const waits = isLoading && keys.subject === shown.subject;
    shown = keys;
    container.ariaBusy = true;
    if (!waits) load(state, keys);
  }

  async function load(state, keys) {
    isLoading = true;
    const children = await draw(state).catch(failure);
    if (keys.subject !== shown.subject) return;
    if (keys.whole !== shown.whole) return load(readState(), shown);
    isLoading = container.ariaBusy = false;
    container.replaceChildren(...children.filter(Boolean));
    after(readState());
  }

  function failure(error) {
    const retry = button(() => { shown = {}; update(readState()); }, "Try again");
    return [element("p", "failure", causeOf(error), " ", error.status !== 422 && retry)];
  }

  onChange(update);
}
