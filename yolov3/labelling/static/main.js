// Starts the page, and joins the keys and the toolbar to the commands of the mode that is shown.
// A command is {keys, text, run}, with perhaps `bar`, `shown` and `repeats`.

import { button, byId, html, problem } from "./dom.js";
import { objects } from "./objects.js";
import { regions } from "./regions.js";
import { sidebar } from "./sidebar.js";
import { stage } from "./stage.js";

const MODES = { objects, regions };
const SHARED_MOUSE = { Wheel: "Zoom", "Shift+drag": "Pan; so does the right button" };

let mode = objects;

const sharedCommands = [
  { keys: ["Ctrl+Z"], bar: "Undo", text: "Undo", repeats: true, run: () => mode.draft?.undo() },
  { keys: ["Ctrl+Shift+Z", "Ctrl+Y"], text: "Redo", run: () => mode.draft?.redo() },
  { keys: ["Ctrl+S"], text: "Save; edits are saved anyway", run: () => mode.draft?.save() },
  {
    keys: ["+", "=", "Ctrl++", "Ctrl+="],
    text: "Zoom in",
    repeats: true,
    run: () => stage.zoom(1.4),
  },
  { keys: ["-", "Ctrl+-"], text: "Zoom out", repeats: true, run: () => stage.zoom(1 / 1.4) },
  {
    keys: ["F", "Ctrl+F"],
    bar: "Fit",
    text: "Fit the image to the window",
    run: () => stage.fit(),
  },
  { keys: ["?"], bar: "All keys", text: "This list", run: () => byId("help").showModal() },
];

const commands = () => [...mode.commands, ...sharedCommands];

function run(command, event) {
  command.run(event);
  stage.draw();
}

/** Such as "Ctrl+Z". Digits, and letters that are not Latin, go by their place on the keyboard. */
function keyName({ key, code, ctrlKey, metaKey, shiftKey }) {
  let name = key.length === 1 ? key.toUpperCase() : key;
  if (key === " ") name = "Space";
  const isForeign = code.startsWith("Key") && key.length === 1 && key > "~";
  if (isForeign || (code.startsWith("Digit") && !"+-=?".includes(key))) name = code.at(-1);
  const shift = shiftKey && /^[A-Z]$/.test(name) ? "Shift+" : "";
  return ctrlKey || metaKey ? `Ctrl+${shift}${name}` : name;
}

async function enter(name) {
  if (mode.draft && !(await mode.draft.save())) return;
  mode = MODES[name];
  document.body.dataset.mode = name;
  for (const tab of byId("modes").children) tab.ariaPressed = tab.dataset.mode === name;
  showCommands();
  await mode.enter();
}

function showCommands() {
  const keyOf = ({ keys, shown }) => html("kbd", {}, shown ?? keys[0]);
  const inBar = commands().filter(({ bar }) => bar);
  byId("toolbar").replaceChildren(
    ...inBar.map((command) => button(() => run(command), keyOf(command), command.bar)),
  );
  const mouse = Object.entries({ ...mode.mouse, ...SHARED_MOUSE });
  const rows = [...mouse.map(([shown, text]) => ({ shown, text })), ...commands()];
  byId("help").lastChild.replaceChildren(
    ...rows.flatMap((row) => [html("dt", {}, keyOf(row)), html("dd", {}, row.text)]),
  );
}

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.target.closest("input, select, dialog")) return;
  if (event.key === "Enter" && event.target.closest("button")) return;
  const command = commands().find(({ keys }) => keys.includes(keyName(event)));
  if (!command) return;
  event.preventDefault();
  // A key that is held down must not accept images that nobody has seen.
  if (!event.repeat || command.repeats) run(command, event);
});
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.onpointerdown = ({ target }) => target === dialog && dialog.close(); // on its backdrop
}
addEventListener("beforeunload", (event) => {
  if (mode.draft?.isUnsaved) event.preventDefault();
});
addEventListener("unhandledrejection", ({ reason }) => problem(reason.message));
for (const tab of byId("modes").children) {
  tab.onclick = () => {
    tab.blur();
    enter(tab.dataset.mode);
  };
}

await sidebar.start();
byId("modes").hidden = !sidebar.status.videos.length;
await enter("objects");
