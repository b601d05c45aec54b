// A list of things being edited, with undo, that is written to disk after every change.

import { byId, clearMessage, problem } from "./dom.js";

export class Draft {
  #past = [];
  #future = [];
  #isDirty = false;
  #saving = null;

  /**
   * `file.write(draft)` stores the items over `draft.version`, and gives the new version.
   * `file.version()` gives the one on disk, `file.reload()` shows that instead of this draft,
   * and `file.changed()` is called whenever the items or their state do.
   */
  constructor(items, version, file) {
    Object.assign(this, { items, version, file });
    showSaved("");
  }

  get isEdited() {
    return this.#past.length > 0;
  }

  get isUnsaved() {
    return this.#isDirty || this.#saving !== null;
  }

  /** Replace the items. They are never changed in place, since undo keeps the old ones. */
  edit(items) {
    this.#past.push(this.items);
    this.#future = [];
    this.#show(items);
  }

  undo() {
    if (!this.#past.length) return;
    this.#future.push(this.items);
    this.#show(this.#past.pop());
  }

  redo() {
    if (!this.#future.length) return;
    this.#past.push(this.items);
    this.#show(this.#future.pop());
  }

  /** Resolves to whether everything is on disk. Saves go one at a time, in order. */
  async save() {
    if (this.#isDirty) this.#saving ??= this.#writeUntilClean();
    return (await this.#saving) ?? true;
  }

  #show(items) {
    this.items = items;
    this.#isDirty = true;
    this.save();
    this.file.changed();
  }

  async #writeUntilClean() {
    if (byId("saved").className === "failed") clearMessage();
    showSaved("Saving…");
    try {
      while (this.#isDirty) {
        this.#isDirty = false;
        this.version = await this.file.write(this);
      }
      showSaved("Saved");
      return true;
    } catch (error) {
      this.#isDirty = true;
      showSaved("Not saved", "failed");
      this.#offerWaysOut(error);
      return false;
    } finally {
      this.#saving = null;
      this.file.changed();
    }
  }

  #offerWaysOut(error) {
    const discard = () => {
      this.#isDirty = false;
      clearMessage();
      this.file.reload();
    };
    const overwrite = async () => {
      this.version = await this.file.version();
      this.save();
    };
    const choices = error.isConflict
      ? { "Load theirs": discard, "Keep mine": overwrite }
      : { "Try again": () => this.save(), "Discard my changes": discard };
    problem(`Not saved. ${error.message}`, choices);
  }
}

function showSaved(textContent, className = "") {
  Object.assign(byId("saved"), { textContent, className });
}
