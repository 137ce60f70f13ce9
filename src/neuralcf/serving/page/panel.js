// A panel shows the answer to the present state, or that it is loading, or why it failed. Never anything else.

import { causeOf, mayPass, onContact } from "./api.js";
import { button, element, note } from "./dom.js";
import { onChange, readState, served } from "./state.js";

// `subject` and `details` pick what the panel depends on. While it loads, it is emptied if the subject has
// changed, and otherwise only dimmed. `draw` loads what it needs, and returns the panel's children.
// With `followsChanges`, the panel also loads again when the server's items, stock or recorded clicks change.
export function panel(container, { subject, details = () => null, followsChanges = true, draw, after = () => {} }) {
  let shown = {};
  let isLoading = false;
  let mayRecover = false;
  let released = null;
  const keysOf = (state) => ({
    subject: JSON.stringify([served.about.model_id, subject(state)]),
    whole: JSON.stringify([followsChanges ? served.about : served.about.model_id, subject(state), details(state)]),
  });

  function update(state) {
    const keys = keysOf(state);
    if (keys.whole === shown.whole) return after(state);
    if (keys.subject !== shown.subject) fill([note("Loading…")]);
    // A dragged slider makes one request at a time, but a new subject does not wait for the last one's.
    const waits = isLoading && keys.subject === shown.subject;
    shown = keys;
    container.ariaBusy = true;
    if (!waits) load(state, keys);
  }

  async function load(state, keys) {
    isLoading = true;
    let error = null;
    const children = await draw(state).catch((thrown) => failure((error = thrown)));
    await released;
    if (keys.subject !== shown.subject) return;
    if (keys.whole !== shown.whole) return load(readState(), shown);
    isLoading = container.ariaBusy = false;
    mayRecover = error !== null && mayPass(error);
    fill(children.filter(Boolean));
    after(readState());
  }

  // Replaces the children. If one had the focus, it goes to the same button, or else to the one in its place.
  function fill(children) {
    const buttons = () => [...container.querySelectorAll("button")];
    const focused = container.contains(document.activeElement) && document.activeElement;
    const place = buttons().indexOf(focused);
    container.replaceChildren(...children);
    if (!focused) return;
    const same = buttons().find((one) => one.value && one.value === focused.value && one.className === focused.className);
    (same ?? buttons()[Math.min(place, buttons().length - 1)] ?? container).focus({ preventScroll: true });
  }

  function retry() {
    shown = { subject: shown.subject };
    update(readState());
  }

  function failure(error) {
    return [element("p", "failure", causeOf(error), " ", error.status !== 422 && button(retry, "Try again"))];
  }

  // A row that is replaced between a press and its release gets no click, so the new rows wait for the release.
  container.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !event.target.closest("button")) return;
    const pressed = new AbortController();
    released = new Promise((resolve) => {
      for (const type of ["pointerup", "pointercancel", "contextmenu"]) {
        addEventListener(type, () => { pressed.abort(); setTimeout(resolve); }, { signal: pressed.signal });
      }
    });
  });

  container.tabIndex = -1;
  onChange(update);
  onContact(() => mayRecover && !isLoading && retry());
}
