// The side panel: progress, the classes and the model. It follows the server's status.

import { ask } from "./api.js";
import { button, byId, choose, count, html, problem, svg, swatch } from "./dom.js";

const POLL_MILLISECONDS = 1000;

/** It sends `class` when the user picks one, and `model` when a new model is ready. */
class Sidebar extends EventTarget {
  status = null;
  /** The class that a new box gets. */
  current = null;

  constructor() {
    super();
    byId("add-class").onsubmit = async (event) => {
      event.preventDefault();
      const input = event.target.querySelector("input");
      const name = input.value;
      input.value = "";
      input.blur();
      if (name.trim()) this.#makeCurrent(await this.#add(name));
    };
    byId("train").onclick = async (event) => {
      event.target.blur();
      await ask("POST", "training", {});
    };
  }

  get #names() {
    return this.status.classes.map(({ name }) => name);
  }

  indexOf(name) {
    return this.#names.indexOf(name);
  }

  async start() {
    await this.refresh();
    setInterval(() => this.refresh().catch(showStopped), POLL_MILLISECONDS);
  }

  async refresh() {
    const status = await ask("GET", "status");
    const before = this.status;
    this.status = status;
    this.current ??= this.#names[0] ?? null;
    document.title = `${status.folder} · yolov3 label`;
    byId("checked").textContent = `${status.checked} of ${status.pictures} checked`;
    Object.assign(byId("done"), { max: status.pictures, value: status.checked });
    // Only if they have changed, since a button that is replaced loses its click.
    if (JSON.stringify(before?.classes) !== JSON.stringify(status.classes)) this.#showClasses();
    showModel(status);
    if (before && before.model !== status.model) this.dispatchEvent(new Event("model"));
  }

  /** Pick a class by its place in the list. */
  pickAt(index) {
    if (index < this.#names.length) this.pick(this.#names[index]);
  }

  pick(name) {
    this.#makeCurrent(name);
    this.dispatchEvent(new Event("class"));
  }

  /** Let the user find a class by name, or add one. Resolves to the name, or to null. */
  async ask() {
    const chosen = await choose("The class's name", (typed) => {
      const text = typed.trim();
      const found = this.#names.filter((name) => name.toLowerCase().includes(text.toLowerCase()));
      const items = found.sort((a, b) => (b === text) - (a === text)).map((name) => ({ name }));
      return !text || found.includes(text) ? items : [...items, { name: text, note: "new class" }];
    });
    if (!chosen) return null;
    this.#makeCurrent(await this.#add(chosen.name));
    return this.current;
  }

  async #add(typed) {
    const { name } = await ask("POST", "classes", { name: typed });
    await this.refresh();
    return name;
  }

  #makeCurrent(name) {
    this.current = name;
    this.#showClasses();
  }

  #showClasses() {
    const rows = this.status.classes.map(({ name, boxes }, index) => {
      const row = button(
        () => this.pick(name),
        swatch(index),
        html("span", { className: "name", title: name }, name),
        html("span", { className: "number" }, boxes),
        index < 10 ? html("kbd", {}, (index + 1) % 10) : "",
      );
      row.ariaPressed = name === this.current;
      return html("li", {}, row);
    });
    byId("classes").replaceChildren(...rows);
  }
}

function showModel({ model, problem: trouble, training: { progress, imagesToGo, scores } }) {
  const isTraining = progress !== null;
  let sentence = model ? "Suggestions are on." : "No suggestions yet.";
  if (isTraining) sentence = "Training. Carry on labelling meanwhile.";
  else if (imagesToGo) sentence += ` It trains after ${count(imagesToGo, "more image")}.`;
  byId("model").textContent = sentence;
  byId("model-problem").textContent = trouble ?? "";
  byId("train").hidden = isTraining;
  Object.assign(byId("training"), { hidden: !isTraining, value: progress ?? 0 });

  const last = scores.at(-1);
  byId("score").hidden = !last;
  if (last?.ap50 === null) {
    byId("score").replaceChildren("No score yet: too few images to hold any out.");
  } else if (last) {
    const basis = `AP50 on ${count(last.validation_images, "held-out image")}`;
    byId("score").replaceChildren(html("strong", {}, last.ap50.toFixed(2)), basis);
  }
  byId("curve").replaceChildren(...curve(scores.filter(({ ap50 }) => ap50 !== null)));
}

/** The score of each round. Where it goes flat, more labels of the same kind add little. */
function curve(scores) {
  if (scores.length < 2) return [];
  const points = scores.map(({ ap50 }, i) => [4 + (240 * i) / (scores.length - 1), 56 - 52 * ap50]);
  return [
    svg("polyline", { points: points.join(" ") }),
    ...points.map(([cx, cy]) => svg("circle", { cx, cy, r: 3 })),
    svg("text", { x: 0, y: 70 }, count(scores[0].images, "image")),
    svg("text", { x: 248, y: 70, "text-anchor": "end" }, count(scores.at(-1).images, "image")),
  ];
}

function showStopped(error) {
  if (byId("message").hidden) problem(error.message);
}

export const sidebar = new Sidebar();
