// Ids and titles are other people's text. They reach the page only as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);
export const displayName = (entry) => entry.title || entry.item;
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const note = (text) => element("p", "note", text);

export function element(tag, className, ...children) {
  const created = Object.assign(document.createElement(tag), { className });
  created.append(...children.filter(Boolean));
  return created;
}

export function button(onclick, ...children) {
  return Object.assign(element("button", "", ...children), { type: "button", onclick });
}

export function picture(item) {
  return item?.image && Object.assign(element("img", ""), { src: item.image, alt: "", loading: "lazy" });
}

// Marks those buttons of a container whose value is the chosen one.
export function markPressed(container, chosen) {
  for (const one of container.querySelectorAll("button[value]")) one.ariaPressed = one.value === chosen;
}
