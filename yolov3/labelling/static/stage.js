// The image on screen: zooming, panning, and handing the pointer to a tool in the image's pixels.

import { byId } from "./dom.js";

const MARGIN = 18;
const MOST_ZOOM = 40;
const CLICK_PIXELS = 3;

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/**
 * The `tool` has `shapes()`, which gives the SVG elements to show, `cursor()`, and `press(point)`.
 * That may return an object whose `move(point)` and `release(point, hasMoved)` follow the drag.
 */
class Stage {
  tool = null;
  size = null;
  /** Screen pixels for each of the image's. */
  scale = 1;
  /** Where the mouse is, in the image's pixels, or null. */
  pointer = null;
  #element = byId("stage");
  #offset = [0, 0];
  #isFitted = true;
  #drag = null;

  constructor() {
    const on = (type, handler) => this.#element.addEventListener(type, handler, { passive: false });
    on("pointerdown", (event) => this.#press(event));
    on("pointermove", (event) => this.#move(event));
    on("pointerup", (event) => this.#release(event));
    on("pointercancel", (event) => this.#release(event));
    on("pointerleave", () => {
      this.pointer = null;
      this.draw();
    });
    on("wheel", (event) => {
      event.preventDefault();
      const speed = event.ctrlKey ? 0.01 : 0.002; // a pinch comes as small steps with Ctrl
      this.zoom(Math.exp(clamp(-event.deltaY * speed, -0.4, 0.4)), this.#within(event));
    });
    on("contextmenu", (event) => event.preventDefault());
    new ResizeObserver(() => (this.#isFitted ? this.fit() : this.draw())).observe(this.#element);
  }

  get isDragging() {
    return this.#drag !== null;
  }

  show(image, size) {
    this.size = size;
    this.#drag = null;
    byId("picture").replaceChildren(image);
    byId("placeholder").hidden = true;
    this.fit();
  }

  showText(textContent) {
    this.size = this.#drag = null;
    byId("picture").replaceChildren();
    Object.assign(byId("placeholder"), { textContent, hidden: false });
    this.draw();
  }

  fit() {
    if (!this.size) return;
    this.scale = this.#fittingScale();
    this.#offset = this.#room().map((side, axis) => (side - this.size[axis] * this.scale) / 2);
    this.#isFitted = true;
    this.draw();
  }

  /** Around a place on the stage: by default the mouse, or else the middle. */
  zoom(factor, around = this.pointer && this.toScreen(this.pointer)) {
    if (!this.size) return;
    const scale = Math.min(this.scale * factor, Math.max(MOST_ZOOM, this.scale));
    if (scale <= this.#fittingScale()) {
      this.fit();
      return;
    }
    const fixed = around ?? this.#room().map((side) => side / 2);
    const point = this.#toImage(fixed);
    this.scale = scale;
    this.#moveTo(fixed.map((value, axis) => value - point[axis] * scale));
  }

  toScreen(point) {
    return point.map((value, axis) => value * this.scale + this.#offset[axis]);
  }

  /** The nearest whole pixel on the image. */
  snapped(point) {
    return point.map((value, axis) => clamp(Math.round(value), 0, this.size[axis]));
  }

  draw() {
    byId("overlay").replaceChildren(...(this.size ? this.tool.shapes() : []));
    if (!this.size) return;
    const [left, top] = this.#offset.map((value) => `${value}px`);
    const [width, height] = this.size.map((side) => `${side * this.scale}px`);
    Object.assign(byId("picture").firstChild.style, { left, top, width, height });
    byId("picture").classList.toggle("magnified", this.scale > 6);
    if (!this.#drag) this.#element.style.cursor = this.tool.cursor();
  }

  #press(event) {
    if (!this.size || this.#drag) return;
    document.activeElement.blur();
    this.#element.setPointerCapture(event.pointerId);
    const start = this.#within(event);
    this.pointer = this.#toImage(start);
    const isPan = event.button !== 0 || event.shiftKey;
    const action = isPan ? this.#pan(this.pointer) : this.tool.press(this.pointer);
    this.#drag = { action, start, hasMoved: false };
    this.draw();
  }

  #move(event) {
    const place = this.#within(event);
    this.pointer = this.#toImage(place);
    if (this.#drag) {
      const [x, y] = this.#drag.start;
      this.#drag.hasMoved ||= Math.hypot(place[0] - x, place[1] - y) > CLICK_PIXELS;
      if (this.#drag.hasMoved) this.#drag.action?.move?.(this.pointer);
    }
    this.draw();
  }

  #release(event) {
    const drag = this.#drag;
    this.#drag = null;
    drag?.action?.release?.(this.#toImage(this.#within(event)), drag.hasMoved);
    this.draw();
  }

  #pan(held) {
    this.#element.style.cursor = "grabbing";
    const move = (point) => {
      this.#moveTo(this.toScreen(point).map((value, axis) => value - held[axis] * this.scale));
      this.pointer = held;
    };
    return { move };
  }

  #moveTo(offset) {
    this.#offset = offset;
    this.#isFitted = false;
    this.draw();
  }

  #room() {
    return [this.#element.clientWidth, this.#element.clientHeight];
  }

  #fittingScale() {
    return Math.min(...this.#room().map((side, axis) => (side - 2 * MARGIN) / this.size[axis]));
  }

  #within(event) {
    const { left, top } = this.#element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #toImage(place) {
    return place.map((value, axis) => (value - this.#offset[axis]) / this.scale);
  }
}

export const stage = new Stage();
