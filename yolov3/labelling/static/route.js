// The way through the images: where the user has been, and what comes next.

import { ask, pixels } from "./api.js";

const RETRY_MILLISECONDS = 500;

export class Route {
  #visited = [];
  #position = -1;
  #ahead = null;

  /** `onWait` is called while the server is still working out an answer. */
  constructor(order, onWait) {
    Object.assign(this, { order, onWait });
  }

  /** The id of the image on screen, or null past the last one. */
  get current() {
    return this.#visited[this.#position] ?? null;
  }

  /** A new route in another order. By name, it goes on from the image on screen. */
  async reordered(order) {
    const route = new Route(order, this.onWait);
    if (order === "mistakes") await ask("DELETE", "mistakes");
    if (order === "name" && this.current !== null) route.jumpTo(this.current);
    else await route.forward();
    return route;
  }

  jumpTo(id) {
    this.#ahead = null;
    this.#visited = [...this.#visited.slice(0, this.#position + 1), id];
    this.#position = this.#visited.length - 1;
  }

  async forward() {
    if (this.#position >= this.#visited.length - 1) {
      const id = (await this.#ahead) ?? (await this.#next());
      this.#ahead = null;
      if (id !== null) this.#visited.push(id);
    }
    this.#position = Math.min(this.#position + 1, this.#visited.length);
  }

  async back() {
    if (this.#position > 0) {
      this.#position -= 1;
    } else if (this.order === "name") {
      const { id } = await ask("POST", "next", { order: "name", after: this.current, back: true });
      if (id !== null) this.#visited.unshift(id);
    }
  }

  /** Choose and fetch the next image while the user works on this one. */
  prepare() {
    if (this.#position !== this.#visited.length - 1) return;
    this.#ahead ??= this.#next().then(
      (id) => {
        if (id !== null) pixels(id);
        return id;
      },
      () => null, // asked again when it is needed
    );
  }

  async #next() {
    const question = {
      order: this.order,
      seen: this.#visited,
      after: this.#visited.at(-1) ?? null,
    };
    for (;;) {
      const { id, waiting } = await ask("POST", "next", question);
      if (!waiting) return id;
      this.onWait();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
  }
}
