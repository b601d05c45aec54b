// Labelling objects: one image at a time, with the commands that act on it.

import { ask, pixels } from "./api.js";
import { BoxTool } from "./boxes.js";
import { byId, choose, count, hint } from "./dom.js";
import { Draft } from "./draft.js";
import { Route } from "./route.js";
import { sidebar } from "./sidebar.js";
import { stage } from "./stage.js";

const REACTION_MILLISECONDS = 500;

let route = null;
/** The image on screen: the server's answer for it, and its `id`, `draft` and `tool`. */
let open = null;
let lastBoxes = [];
let isMoving = false;
let resuggestedAt = -Infinity;

/** Save, take a step on the route, and show where that leads. An unsaved edit keeps us here. */
async function go(step) {
  if (isMoving) return;
  isMoving = true;
  try {
    if (open && !(await open.draft.save())) return;
    if (open?.draft.items.length && isChecked()) lastBoxes = open.draft.items;
    await step();
    await show(route.current);
    route.prepare();
  } finally {
    byId("order").value = route.order;
    isMoving = false;
  }
}

async function show(id) {
  if (id === null) {
    await sidebar.refresh();
    showText("", endOfRoute());
    return;
  }
  const [label, image] = await Promise.all([ask("GET", `pictures/${id}`), pixels(id)]);
  if (label.problem || !image) {
    const cause =
      label.problem ?? (await ask("GET", `pictures/${id}/pixels`).catch((e) => e)).message;
    showText(label.name, `${cause ?? "This image cannot be shown."} Press D to go on.`);
    return;
  }
  load(id, label);
  byId("name").textContent = label.name;
  stage.show(image, label.size);
  showState();
}

function load(id, label) {
  const path = `pictures/${id}`;
  const draft = new Draft(
    label.boxes.map((box) => ({ ...box, suggested: !label.checked })),
    label.version,
    {
      async write({ items: boxes, version, isEdited, isFinished: finished }) {
        const saved =
          isEdited || label.checked
            ? await ask("PUT", path, { boxes, version, finished })
            : await ask("POST", `${path}/revert`, { version });
        sidebar.refresh();
        return saved.version;
      },
      version: async () => (await ask("GET", path)).version,
      reload: () => go(() => {}),
      changed() {
        stage.draw();
        showState();
      },
    },
  );
  const tool = new BoxTool(draft, sidebar);
  if (route.order === "mistakes") tool.mistakes = label.mistakes;
  open = { ...label, id, draft, tool };
  stage.tool = tool;
}

function showText(name, text) {
  open = null;
  byId("name").textContent = name;
  stage.showText(text);
  showState();
}

function endOfRoute() {
  if (route.order === "mistakes") return "The model doubts no more labels.";
  const { pictures, checked } = sidebar.status;
  if (checked >= pictures) return "Every image is checked. Stop the server with Ctrl-C.";
  const left = count(pictures - checked, "image");
  return `That was the last one. Reload the page to go through the ${left} that you skipped.`;
}

function isChecked() {
  return open.checked || open.draft.isEdited;
}

function showState() {
  let text = "";
  if (open) {
    const { length } = open.draft.items;
    if (isChecked()) text = length ? count(length, "box", "boxes") : "Empty: no objects";
    else text = length ? count(length, "suggestion") : "Not labelled";
  }
  byId("state").textContent = text;
  byId("state").classList.toggle("checked", Boolean(open && isChecked()));
}

/** Save these boxes as the image's label, and go on. */
function finish(items) {
  if (items !== open.draft.items || !open.checked || open.draft.isEdited) {
    open.draft.isFinished = true;
    open.draft.edit(items.map((item) => ({ ...item, suggested: false })));
  }
  return go(() => route.forward());
}

function accept() {
  if (performance.now() - resuggestedAt < REACTION_MILLISECONDS) {
    return hint("The suggestions changed just now. Look again, then accept.");
  }
  if (!open.draft.items.length && !isChecked()) {
    return hint("There are no boxes. Drag to draw one, or press E if the image is empty.");
  }
  return finish(open.draft.items);
}

function markEmpty() {
  // Undo does not reach back to another image, so a slip of the finger must not erase a label.
  if (open.draft.items.some((item) => !item.suggested)) {
    return hint("This image has boxes. If it is empty, delete them first.");
  }
  return finish([]);
}

/** Show a newer model's suggestions, unless the user has begun to work on the image. */
async function resuggest() {
  const shown = open;
  const isUntouched = () =>
    open === shown &&
    stage.tool === open.tool &&
    !isMoving &&
    !stage.isDragging &&
    !isChecked() &&
    !open.draft.isUnsaved &&
    !open.tool.isDrawing &&
    !open.tool.selection;
  if (!shown || !isUntouched()) return;
  const label = await ask("GET", `pictures/${shown.id}`);
  if (label.problem || !isUntouched()) return;
  load(shown.id, label);
  resuggestedAt = performance.now();
  open.draft.file.changed();
}

function toggleDifficult() {
  if (!open.hasDifficult) hint("YOLO labels cannot mark an object as difficult.");
  else if (!open.tool.selection) hint("Select a box first.");
  else open.tool.change({ difficult: !open.tool.selection.difficult });
}

function copyLastBoxes() {
  const fitting = lastBoxes.filter(({ box }) => box[2] <= open.size[0] && box[3] <= open.size[1]);
  const copies = fitting.map(({ name, box, difficult }) => ({ name, box, difficult }));
  if (copies.length) open.draft.edit([...open.draft.items.filter((e) => !e.suggested), ...copies]);
}

function clearSuggestions() {
  const own = open.draft.items.filter((item) => !item.suggested);
  open.tool.selected = -1;
  if (own.length < open.draft.items.length) open.draft.edit(own);
}

async function findImage() {
  const chosen = await choose("The image's name", async (text) => {
    const { pictures } = await ask("GET", `pictures?name=${encodeURIComponent(text)}`);
    return pictures.map((each) => ({ ...each, note: each.checked ? "checked" : "" }));
  });
  if (chosen) await go(() => route.jumpTo(chosen.id));
}

async function findClass() {
  const name = await sidebar.ask();
  if (name) sidebar.pick(name);
}

/** A command that needs an image on screen. */
const onImage = (action) => (event) => {
  if (open && !isMoving && !stage.isDragging) return action(open, event);
};
const setTool = (changes) => onImage(({ tool }) => Object.assign(tool, changes(tool)));
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// labelImg's keys, where it has one. `bar` is the text in the toolbar, for those shown there.
const commands = [
  { keys: ["Space"], bar: "Accept", text: "Accept the image, and go on", run: onImage(accept) },
  { keys: ["E"], bar: "Empty", text: "It has no objects; go on", run: onImage(markEmpty) },
  { keys: ["A"], bar: "Back", text: "Previous image", run: () => go(() => route.back()) },
  { keys: ["D"], bar: "Next", text: "Next image", run: () => go(() => route.forward()) },
  { keys: ["G"], text: "Go to an image by name", run: findImage },
  {
    keys: ["W"],
    bar: "Draw",
    text: "Draw a box, even over another",
    run: setTool(() => ({ isDrawing: true, isHidden: false, selected: -1 })),
  },
  {
    keys: ["Delete", "Backspace"],
    bar: "Delete",
    text: "Delete the box",
    run: onImage(({ tool }) => tool.remove()),
  },
  {
    keys: [..."1234567890"],
    shown: "1 to 0",
    text: "Class of the box, and of the next",
    run: (event) => sidebar.pickAt((Number(event.code.at(-1)) + 9) % 10),
  },
  { keys: ["C", "Ctrl+E"], bar: "Class", text: "Find or add a class", run: findClass },
  {
    keys: ["X"],
    bar: "Difficult",
    text: "Mark the box as difficult",
    run: onImage(toggleDifficult),
  },
  { keys: ["S"], text: "Select the next box", run: onImage(({ tool }) => tool.selectNext()) },
  {
    keys: ["Escape"],
    text: "Select none",
    run: setTool(() => ({ isDrawing: false, selected: -1 })),
  },
  {
    keys: Object.keys(ARROWS),
    shown: "Arrows",
    text: "Move the box by a pixel",
    repeats: true,
    run: onImage(({ tool }, event) => tool.nudge(ARROWS[event.key])),
  },
  { keys: ["Ctrl+D"], text: "Duplicate the box", run: onImage(({ tool }) => tool.duplicate()) },
  { keys: ["Ctrl+V"], text: "Copy the last image's boxes", run: onImage(copyLastBoxes) },
  { keys: ["R"], text: "Remove the suggestions", run: onImage(clearSuggestions) },
  { keys: ["H"], text: "Hide or show the boxes", run: setTool((t) => ({ isHidden: !t.isHidden })) },
  { keys: ["Y"], text: "Mend a likely mistake", run: onImage(({ tool }) => tool.mend()) },
  { keys: ["N"], text: "Dismiss it", run: onImage(({ tool }) => tool.mistakes.shift()) },
];

sidebar.addEventListener("model", resuggest);
sidebar.addEventListener(
  "class",
  onImage(({ tool }) => tool.change({ name: sidebar.current })),
);
byId("order").onchange = ({ target }) => {
  const order = target.value;
  target.blur();
  go(async () => {
    route = await route.reordered(order);
  });
};

export const objects = {
  commands,
  mouse: { Drag: "Draw, move or resize a box" },
  get draft() {
    return isMoving ? null : open?.draft;
  },
  enter() {
    const { pictures, checked } = sidebar.status;
    const onWait = () => showText("", "The model is looking through your labels…");
    if (!route && !checked) hint("Drag a box around each object, then press Space.");
    route ??= new Route(checked < pictures ? "useful" : "name", onWait);
    return go(() => route.current === null && route.forward());
  },
};
