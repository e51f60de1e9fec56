// One visit to a view: its settings, its data, and when that data is drawn.

import { Patch, el } from "./dom.js";
import { formatSentence } from "./format.js";
import { link, section } from "./parts.js";
import { Poller } from "./poller.js";
import { historyEntryId, restorePosition, savePosition } from "./position.js";
import { formatRoute } from "./route.js";

const container = document.querySelector("#view");

/** Whether a click or a selection is being made in the view. Nothing may move under the pointer meanwhile. */
let isPointerDown = false;
container.addEventListener("pointerdown", (event) => (isPointerDown = event.button === 0));
for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(type, () => (isPointerDown = false));
}

export class Page {
  /** What the view wants to remember during this visit, other than in the URL. */
  memory;
  /** When the data that is drawn came, in milliseconds since the epoch. */
  drawnDataTime;
  /** Whether newer data has come, which is not drawn because of the pointer or the selection. */
  isHeld = false;

  #entryId = historyEntryId();
  #isBlank = true;
  #isClosed = false;
  #onChange;

  /** `onChange` is called whenever the data or its age may have changed. */
  constructor(view, { name, key, params }, onChange) {
    this.view = view;
    this.name = name;
    this.key = key;
    this.params = params;
    this.memory = view.memory?.(this);
    this.#onChange = onChange;
    this.poller = new Poller((api) => view.load(api, this), () => this.#showResult());
  }

  get isPaused() {
    return Boolean(this.params.paused);
  }

  /** Whether the daemon has said that the URL names nothing that exists, or nothing that the token may see. */
  get isUnavailable() {
    return [400, 403, 404].includes(this.poller.error?.status);
  }

  open() {
    const controls = (this.view.controls ?? []).map((control) => control(this));
    document.querySelector("#controls").replaceChildren(...controls);
    container.replaceChildren(el("p.faint", null, "Loading…"));
    this.refresh();
  }

  close() {
    this.#isClosed = true;
    this.poller.stop();
    this.savePosition();
  }

  savePosition() {
    if (!this.#isBlank) savePosition(this.#entryId);
  }

  /** Loads the data now, unless the user has paused the page. */
  refresh() {
    if (this.#isClosed) return;
    if (this.isPaused && this.poller.data) this.poller.stop();
    else this.poller.start();
  }

  /** Changes some of the params, here and in the URL. An empty value removes one. */
  setParams(changes) {
    const entries = Object.entries({ ...this.params, ...changes });
    this.params = Object.fromEntries(entries.filter(([, value]) => value));
    if (this.view.loadsByParams || "paused" in changes) this.refresh();
    this.draw();
    history.replaceState(history.state, "", formatRoute(this));
  }

  /** Draws the latest data at once, as is right after something that the user has done. */
  draw() {
    if (this.#isClosed) return;
    const content = this.#content();
    if (content) this.#apply(new Patch(container, content));
    this.#onChange();
  }

  #showResult() {
    if (this.isPaused && this.poller.data) this.poller.stop();
    const content = this.#content();
    if (content) {
      const patch = new Patch(container, content);
      const mayHold = !this.#isBlank && !this.isUnavailable;
      this.isHeld = mayHold && (isPointerDown || patch.disturbsSelection);
      if (!this.isHeld) this.#apply(patch);
    } else {
      container.replaceChildren(el("p.faint", null, "Nothing could be loaded so far."));
    }
    this.#onChange();
  }

  /** The elements to show, or null if nothing has been loaded yet. */
  #content() {
    const { data, error } = this.poller;
    if (!this.isUnavailable) return data ? this.view.draw(data, this) : null;
    const parent = this.view.parent?.(this) ?? { route: { name: this.name }, text: `All ${this.name}` };
    return section(null,
      el("p.bad", { role: "alert" }, formatSentence(error.message)),
      data && error.status === 404 && el("p", null, "It has been removed since this page was opened."),
      el("p", null, link(parent.route, parent.text)));
  }

  #apply(patch) {
    patch.apply();
    this.isHeld = false;
    this.drawnDataTime = this.poller.receivedAt;
    if (this.#isBlank) restorePosition(this.#entryId);
    this.#isBlank = false;
  }
}
