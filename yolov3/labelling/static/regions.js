// Drawing a video's named lines and zones. A shape is {kind: "line" | "zone", name, points}.

import { ask, pixels } from "./api.js";
import { button, byId, colour, hint, html, svg, swatch } from "./dom.js";
import { Draft } from "./draft.js";
import { sidebar } from "./sidebar.js";
import { stage } from "./stage.js";

const REACH = 9; // screen pixels within which a corner is grabbed
const ARROW = 26;
const HINTS = {
  line: "Click the line's two ends. Its arrow points forward.",
  zone: "Click each corner, then the first one again, or press Enter.",
  none: "Add a line with L, or a zone with Z. Drag a corner to move it.",
};

let file = null;
let draft = null;
/** The shape whose points are being clicked. */
let begun = null;
/** The shapes as they look in the middle of a drag. */
let dragged = null;

async function show() {
  const index = byId("video").selectedIndex;
  const path = `videos/${index}/regions`;
  draft = begun = null;
  stage.showText("");
  file = await ask("GET", path);
  draft = new Draft(file.shapes, file.version, {
    write: async ({ items, version }) =>
      (await ask("PUT", path, { shapes: items, version })).version,
    version: async () => (await ask("GET", path)).version,
    reload: show,
    changed: showList,
  });
  byId("name").textContent = sidebar.status.videos[index];
  byId("count-command").textContent = file.command;
  Object.assign(byId("moment"), { max: file.frames.length - 1, value: 0 });
  await showFrame();
  showList();
}

async function showFrame() {
  const image = await pixels(file.frames[byId("moment").value]);
  stage.tool = tool;
  if (image) stage.show(image, file.size);
  else hint("That frame cannot be read.");
}

let listed = null;

function showList() {
  stage.draw();
  byId("regions-hint").textContent = HINTS[begun?.kind ?? "none"];
  // Only if the names have changed, since a field that is replaced loses what is being typed.
  const names = JSON.stringify(draft.items.map(({ name }) => name));
  if (names === listed) return;
  listed = names;
  const rows = draft.items.map(({ kind, name }, index) => {
    const input = html("input", { value: name, ariaLabel: `The ${kind}'s name` });
    input.onchange = () => rename(index, input);
    input.onkeydown = ({ key }) => key === "Enter" && input.blur();
    const remove = button(() => draft.edit(draft.items.toSpliced(index, 1)), "✕");
    remove.ariaLabel = `Delete ${name}`;
    return html("li", {}, swatch(index), input, remove);
  });
  byId("shapes").replaceChildren(...rows);
}

function rename(index, input) {
  const name = input.value.trim();
  if (name && !isTaken(name)) {
    draft.edit(draft.items.with(index, { ...draft.items[index], name }));
    return;
  }
  input.value = draft.items[index].name;
  hint("Give each line and zone a name of its own.");
}

const isTaken = (name) => draft.items.some((shape) => shape.name === name);

function begin(kind) {
  if (!draft) return;
  begun = kind && { kind, points: [] };
  showList();
}

function complete() {
  if (!begun || begun.points.length < (begun.kind === "line" ? 2 : 3)) return;
  let number = 1;
  while (isTaken(`${begun.kind} ${number}`)) number += 1;
  const shape = { ...begun, name: `${begun.kind} ${number}` };
  begun = null;
  draft.edit([...draft.items, shape]);
}

function isNear(a, b) {
  return Math.hypot(a[0] - b[0], a[1] - b[1]) * stage.scale < REACH;
}

function addPoint(point) {
  const { kind, points } = begun;
  const isRepeat = points.some((other) => isNear(point, other));
  if (!isRepeat) points.push(stage.snapped(point));
  if (kind === "line" || isRepeat) complete();
}

function cornerAt(point) {
  for (const [index, { points }] of draft.items.entries()) {
    const corner = points.findIndex((other) => isNear(point, other));
    if (corner >= 0) return { index, corner };
  }
  return null;
}

function figure({ kind, name, points }, index) {
  const places = points.map((point) => stage.toScreen(point));
  const isClosed = kind === "zone" && name;
  let d = `M${places.join("L")}${isClosed ? "Z" : ""}`;
  if (kind === "line" && places.length === 2) d += forwardArrow(...places);
  const [x, y] = places[0];
  return svg(
    "g",
    { class: kind, color: colour(index) },
    svg("path", { d, class: "halo" }),
    svg("path", { d, class: "outline" }),
    svg("text", { x, y: y - 10, class: "caption" }, name ?? ""),
    ...places.map(([cx, cy]) => svg("circle", { cx, cy, r: 4, class: "handle" })),
  );
}

/** Forward is downward across a line that is drawn from left to right. */
function forwardArrow([x1, y1], [x2, y2]) {
  const angle = Math.atan2(y2 - y1, x2 - x1) + Math.PI / 2;
  const step = (length, turn) => [Math.cos, Math.sin].map((f) => length * f(angle + turn));
  const barbs = `l${step(9, 2.6)}m${step(-9, 2.6)}l${step(9, -2.6)}`;
  return `M${(x1 + x2) / 2},${(y1 + y2) / 2}l${step(ARROW, 0)}${barbs}`;
}

const tool = {
  cursor() {
    if (begun) return "crosshair";
    return stage.pointer && cornerAt(stage.pointer) ? "move" : "default";
  },

  shapes() {
    const shapes = [...(dragged ?? draft.items)];
    if (begun?.points.length) {
      shapes.push({ ...begun, points: [...begun.points, stage.pointer].filter(Boolean) });
    }
    return shapes.map(figure);
  },

  press(point) {
    if (begun) {
      addPoint(point);
      return { release: (to, hasMoved) => hasMoved && begun?.kind === "line" && addPoint(to) };
    }
    const held = cornerAt(point);
    if (!held) return null;
    const shape = draft.items[held.index];
    return {
      move(to) {
        const points = shape.points.with(held.corner, stage.snapped(to));
        dragged = draft.items.with(held.index, { ...shape, points });
      },
      release() {
        const shapes = dragged;
        dragged = null;
        if (shapes) draft.edit(shapes);
      },
    };
  },
};

byId("moment").onchange = ({ target }) => {
  target.blur();
  showFrame();
};
byId("video").onchange = async ({ target }) => {
  target.blur();
  if (!draft || (await draft.save())) await show();
};

export const regions = {
  commands: [
    { keys: ["L"], bar: "Line", text: "Add a line", run: () => begin("line") },
    { keys: ["Z"], bar: "Zone", text: "Add a zone", run: () => begin("zone") },
    { keys: ["Enter"], bar: "Close the zone", text: "Close the zone", run: complete },
    { keys: ["Escape"], bar: "Cancel", text: "Cancel the line or zone", run: () => begin(null) },
  ],
  mouse: { Drag: "Move a corner" },
  get draft() {
    return draft;
  },
  enter() {
    const video = byId("video");
    if (!video.length) video.append(...sidebar.status.videos.map((name) => new Option(name)));
    return show();
  },
};
