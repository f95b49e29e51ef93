// What is round every view: the tabs, the word box, Undo, and what the page has to tell.
import { counted, h } from "../dom.js";
import { afresh, canSearch, isRefined, opening, wayOf } from "./asking.js";
import { collection, progress } from "./collection.js";
import { button } from "./controls.js";
import { message, openDialog } from "./notices.js";
import { canRedo, isWriting, lastStep, linkTo, now, redo, step, undo } from "./steps.js";
import { fileButton, uploading } from "./uploads.js";

/** @import {Picture, State} from "./state.js" */

const TABS = {
  overview: "Overview",
  browse: "Pictures",
  hits: "Search",
  piles: "Piles",
  duplicates: "Duplicates",
  match: "Match",
};

/** @param {ReturnType<typeof afresh>} change */
function take([change, after]) {
  step(change);
  after();
}

/** @param {Picture[]} pictures */
export const searchWith = ([query]) => take(opening(query));

/** @param {SubmitEvent & {target: HTMLFormElement}} event */
function onsubmit(event) {
  event.preventDefault();
  const text = event.target.text.value.trim();
  if (now().picking) step({ view: "browse", find: text });
  else if (text === now().text || !text)
    step((state) => ({ text, view: canSearch({ ...state, text }) ? "hits" : state.view }));
  else take(afresh({ view: "hits", text, way: "none" }));
}

/** @type {(state: State, view: string) => HTMLElement} */
function tab(state, view) {
  const isCurrent = view === (state.view === "alike" ? "hits" : state.view);
  const inRows = view === "hits" && state.query && !isRefined(state) && !wayOf(state);
  const link = linkTo({ view: isCurrent ? state.view : inRows ? "alike" : view });
  return h("a", { key: view, "aria-current": isCurrent && "page", ...link }, Reflect.get(TABS, view));
}

/** @param {State} state */
export function header(state) {
  const { notes } = progress;
  const value = state.picking ? state.find : state.text;
  const words = h("input", {
    name: "text",
    type: "search",
    "aria-label": "Search in words",
    placeholder: "Describe it…",
    value,
  });
  const showNotes = () => openDialog("Notes on this folder", () => progress.notes.map((note) => h("p", {}, note)));
  const what = lastStep()?.written?.what ?? "the last step";
  return [
    h("a.title", linkTo({ view: "overview" }), collection.title || "aspect-fsl"),
    h(
      "nav",
      { "aria-label": "Views" },
      Object.keys(TABS).map((view) => tab(state, view)),
    ),
    h("form.words", { role: "search", onsubmit }, collection.words && words),
    h(
      "div.line.tight.tools",
      {},
      fileButton("From a file", searchWith),
      notes.length > 0 && button(counted(notes.length, "note"), showNotes, { key: "notes" }),
      h("button", { key: "undo", onclick: undo, disabled: !lastStep(), title: `Undo ${what} (Ctrl+Z)` }, "Undo"),
      h("button", { key: "redo", onclick: redo, disabled: !canRedo(), title: "Redo (Ctrl+Shift+Z)" }, "Redo"),
    ),
  ];
}

export function reading() {
  const { done, total, version } = progress;
  const text = total
    ? `Reading pictures: ${done.toLocaleString("en")} of ${total.toLocaleString("en")}.${version ? " You can start with those that are here." : ""}`
    : version
      ? "Looking for new pictures."
      : "Getting ready. The first time, this downloads a model of 1.5 GB.";
  const bar = h("progress", {
    key: Boolean(total),
    "aria-label": "Reading pictures",
    max: total || null,
    value: total ? done : null,
  });
  return h("div.soft", {}, text, bar);
}

export function toast() {
  if (isWriting() || uploading.get()) return h("p.waiting", {}, isWriting() ? "Working…" : "Reading your files…");
  const told = message.get();
  if (!told) return null;
  const [label, action] = told.step && told.step === lastStep() ? ["Undo", undo] : (told.action ?? []);
  /** @param {() => unknown} action */
  const closing = (action) => () => {
    message.set(null);
    action();
  };
  return [
    h(told.isError ? "p.error" : "p", {}, told.text),
    label && action && button(label, closing(action)),
    button("×", () => message.set(null), { class: "quiet", "aria-label": "Close the message" }),
  ];
}
