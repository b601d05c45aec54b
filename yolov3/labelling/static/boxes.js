// The tool that draws, moves and resizes one image's boxes.
// An item is {name, box: [x1, y1, x2, y2], difficult, suggested, score, original}.

import { colour, svg } from "./dom.js";
import { clamp, stage } from "./stage.js";

const REACH = 7; // screen pixels within which an edge is grabbed
const SMALLEST = 4; // and under which a drag was a slip
const CROWDED = 12; // with more boxes than this, only the wide ones get a caption
const WIDE = 170;

const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);
const inOrder = ([x1, y1, x2, y2]) => [
  Math.min(x1, x2),
  Math.min(y1, y2),
  Math.max(x1, x2),
  Math.max(y1, y2),
];

export class BoxTool {
  selected = -1;
  /** Whether the next drag draws a box even where it begins on another. */
  isDrawing = false;
  isHidden = false;
  /** What the model would change: {kind, name, box, label}. */
  mistakes = [];
  #preview = null;

  /** `classes` gives `current` and `indexOf(name)`, and can `ask()` for a name. */
  constructor(draft, classes) {
    Object.assign(this, { draft, classes });
  }

  get selection() {
    return this.draft.items[this.selected];
  }

  add(...items) {
    this.selected = this.draft.items.length + items.length - 1;
    this.draft.edit([...this.draft.items, ...items]);
  }

  /** Change the selected box, which makes it the user's own. */
  change(changes) {
    if (!this.selection) return;
    const item = { ...this.selection, ...changes, suggested: false };
    this.draft.edit(this.draft.items.with(this.selected, item));
  }

  /** The selected box, or else the one under the mouse. */
  remove() {
    const index = this.selection ? this.selected : this.#grip()?.index;
    if (index === undefined) return;
    this.selected = -1;
    this.draft.edit(this.draft.items.toSpliced(index, 1));
  }

  duplicate() {
    if (!this.selection) return;
    const { name, difficult, box } = this.selection;
    const step = Math.ceil(12 / stage.scale);
    this.add({ name, difficult, box: shifted(box, [step, step]) });
  }

  nudge(step) {
    if (this.selection) this.change({ box: shifted(this.selection.box, step) });
  }

  selectNext() {
    this.selected = (this.selected + 1) % (this.draft.items.length || 1);
  }

  /** Do as the model says about the first of the likely mistakes. */
  mend() {
    const mistake = this.mistakes.shift();
    if (!mistake) return;
    const { kind, name, box, label } = mistake;
    const isMeant = (item) => snapped(item.box).every((v, i) => Math.abs(v - label[i]) <= 1);
    this.selected = label ? this.draft.items.findIndex(isMeant) : -1;
    if (kind === "missing") this.add({ name, box });
    else this.change(kind === "loose" ? { box } : { name });
  }

  press(point) {
    this.isHidden = false;
    const grip = this.#grip();
    this.selected = grip?.index ?? -1;
    if (!grip) return this.#draw(point);
    const { box } = this.selection;
    const dragged = (to) => {
      const step = to.map((value, axis) => value - point[axis]);
      if (!grip.edges.length) return shifted(box, step);
      return snapped(inOrder(box.map((v, i) => (grip.edges.includes(i) ? v + step[i % 2] : v))));
    };
    return {
      move: (to) => {
        if (this.selection) this.#preview = { ...this.selection, box: dragged(to) };
      },
      release: (to, hasMoved) => {
        this.#preview = null;
        if (hasMoved && area(dragged(to)) > 0) this.change({ box: dragged(to) });
      },
    };
  }

  cursor() {
    const edges = this.#grip()?.edges;
    if (!edges) return "crosshair";
    if (edges.length < 2) return edges.length ? ["ew-resize", "ns-resize"][edges[0] % 2] : "move";
    return edges[0] < 2 === edges[1] < 2 ? "nwse-resize" : "nesw-resize";
  }

  shapes() {
    if (this.isHidden) return [];
    const hovered = stage.isDragging ? -1 : this.#grip()?.index;
    const items = this.draft.items.map((item, index) => {
      const isSelected = index === this.selected;
      const marks = { selected: isSelected, hovered: index === hovered };
      return this.#shape((isSelected && this.#preview) || item, marks);
    });
    // Last is on top.
    const front = items.filter((_, index) => index === hovered || index === this.selected);
    const drawn = this.#preview && !this.selection ? [this.#shape(this.#preview, {})] : [];
    const guides = hovered === undefined && stage.pointer ? crossHair(stage.pointer) : [];
    return [...guides, ...items, ...front, ...drawn, ...this.mistakes.map(mistakeShape)];
  }

  #draw(start) {
    const boxTo = (to) => snapped(inOrder([...start, ...to]));
    return {
      move: (to) => {
        this.#preview = { name: this.classes.current ?? "", box: boxTo(to) };
      },
      release: async (to) => {
        const [x1, y1, x2, y2] = boxTo(to);
        const isBox = Math.min(x2 - x1, y2 - y1) * stage.scale >= SMALLEST;
        const name = isBox && (this.classes.current ?? (await this.classes.ask()));
        this.#preview = null;
        this.isDrawing &&= !isBox;
        if (name) this.add({ name, box: [x1, y1, x2, y2] });
        else stage.draw();
      },
    };
  }

  /** What a drag from the mouse would take: a box, and the indices of its edges that would move. */
  #grip() {
    const point = stage.pointer;
    if (!point || this.isDrawing || this.isHidden) return null;
    const reach = REACH / stage.scale;
    const grips = this.draft.items.flatMap(({ box }, index) => {
      // How far inside each edge the mouse is.
      const depths = box.map((edge, i) => (i < 2 ? point[i] - edge : edge - point[i - 2]));
      if (Math.min(...depths) < -reach) return [];
      const isNear = (i) => depths[i] < Math.min(reach, (depths[i] + depths[(i + 2) % 4]) / 4);
      return [{ index, edges: [0, 1, 2, 3].filter(isNear), area: area(box) }];
    });
    // The selected box's edges come first, and then the smallest box, which others may cover.
    const held = grips.find(({ index, edges }) => index === this.selected && edges.length);
    return held ?? grips.sort((a, b) => a.area - b.area)[0];
  }

  #shape(item, marks) {
    const flags = { ...marks, suggested: item.suggested, difficult: item.difficult };
    const score = item.suggested && item.score ? ` ${Math.round(100 * item.score)}%` : "";
    const text = `${item.name}${score}${item.difficult ? " (difficult)" : ""}`;
    const hasRoom = (item.box[2] - item.box[0]) * stage.scale > WIDE;
    const isCaptioned =
      marks.selected || marks.hovered || hasRoom || this.draft.items.length <= CROWDED;
    const group = rectangle(item.box, isCaptioned ? text : "");
    group.classList.add("box", ...Object.keys(flags).filter((name) => flags[name]));
    group.setAttribute("color", colour(this.classes.indexOf(item.name)));
    if (marks.selected) group.append(...handles(item.box));
    return group;
  }
}

function snapped([x1, y1, x2, y2]) {
  return [...stage.snapped([x1, y1]), ...stage.snapped([x2, y2])];
}

/** A box moved by a step, as far as the image allows. */
function shifted(box, step) {
  const from = snapped(box);
  const allowed = step.map((v, i) => clamp(Math.round(v), -from[i], stage.size[i] - from[i + 2]));
  return from.map((value, i) => value + allowed[i % 2]);
}

function onScreen([x1, y1, x2, y2]) {
  return [...stage.toScreen([x1, y1]), ...stage.toScreen([x2, y2])];
}

function rectangle(box, caption, isBelow = false) {
  const [x, y, right, bottom] = onScreen(box);
  const place = { x, y, width: right - x, height: bottom - y };
  const baseline = isBelow ? bottom + 15 : y - 5;
  return svg(
    "g",
    {},
    svg("rect", { ...place, class: "halo" }),
    svg("rect", { ...place, class: "outline" }),
    svg("text", { x, y: baseline, class: "caption" }, caption),
  );
}

function handles(box) {
  const [x1, y1, x2, y2] = onScreen(box);
  const handle = (cx, cy) => svg("circle", { cx, cy, r: 4, class: "handle" });
  return [handle(x1, y1), handle(x2, y1), handle(x1, y2), handle(x2, y2)];
}

function crossHair(point) {
  const [x, y] = stage.toScreen(point);
  return [svg("path", { d: `M${x} 0v9999M0 ${y}h9999`, class: "guide" })];
}

function mistakeShape({ kind, name, box }, index) {
  const question = { missing: `Missing ${name}?`, loose: "Better box?" }[kind] ?? `Is it ${name}?`;
  const group = rectangle(box, index ? question : `${question}  Y: yes, N: no`, true);
  group.classList.add("mistake");
  group.setAttribute("color", index ? "#aaa" : "#fff");
  return group;
}
