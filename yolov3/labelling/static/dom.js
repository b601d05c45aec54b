// Building elements. Names only ever become text nodes, so none can be taken for markup.

export const byId = (id) => document.getElementById(id);

export function html(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** A button that gives up the focus after a click, so that the space bar does not press it again. */
export function button(action, ...children) {
  const onclick = (event) => {
    if (event.detail) event.currentTarget.blur();
    action();
  };
  return html("button", { type: "button", onclick }, ...children);
}

const COLOURS = "#3fd8ff #ff5ea8 #a4f53c #ffe14d #ff8a3d #b69bff #ffffff #2fd6a0 #ff5147 #5c8dff";

/** Ten that are easy to tell apart, and then hues that are each a golden angle from the last. */
export const colour = (index) => COLOURS.split(" ")[index] ?? `hsl(${137.5 * index} 80% 75%)`;

export function swatch(index) {
  const element = html("span", { className: "swatch" });
  element.style.color = colour(index);
  return element;
}

export function count(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

let fading;

/** A hint that goes away by itself. It never covers a problem. */
export function hint(text) {
  const message = byId("message");
  if (!message.hidden && message.className === "problem") return;
  show(text, "", {});
  fading = setTimeout(clearMessage, 4000);
}

/** A message that stays until it is dealt with. `choices` has an action for each button's text. */
export function problem(text, choices = { Close: clearMessage }) {
  show(text, "problem", choices);
}

export function clearMessage() {
  clearTimeout(fading);
  byId("message").hidden = true;
}

function show(text, className, choices) {
  clearMessage();
  const buttons = Object.entries(choices).map(([name, action]) => button(action, name));
  Object.assign(byId("message"), { className, hidden: false }).replaceChildren(text, ...buttons);
}

/**
 * Ask for one item of a list that narrows as the user types. Resolves to it, or to null.
 * `search(text)` gives the items, each with a `name` and perhaps a `note`.
 */
export function choose(placeholder, search) {
  const dialog = byId("chooser");
  const [input, list] = dialog.children;
  let chosen = null;
  let listing;

  async function fill() {
    const text = input.value;
    const items = await search(text);
    if (text !== input.value) return;
    const rows = items.map((item) => {
      const pick = () => {
        chosen = item;
        dialog.close();
      };
      const name = html("span", { className: "name" }, item.name);
      const note = html("span", { className: "number" }, item.note ?? "");
      return html("li", {}, button(pick, name, note));
    });
    list.replaceChildren(...rows);
  }

  input.oninput = () => {
    listing = fill();
  };
  dialog.onkeydown = async (event) => {
    const buttons = [input, ...list.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) buttons[buttons.indexOf(event.target) + step]?.focus();
    if (event.key === "Enter" && event.target === input && !event.isComposing) {
      await listing;
      list.querySelector("button")?.click();
    }
  };
  Object.assign(input, { placeholder, value: "" });
  list.replaceChildren();
  input.oninput();
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      document.activeElement.blur();
      resolve(chosen);
    };
  });
}
