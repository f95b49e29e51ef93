// Draws the page from the one state, in place, whenever anything has changed.
import { failure, h, update, waiting } from "./dom.js";
import { browse } from "./explorer/browse.js";
import { collection, follow, progress } from "./explorer/collection.js";
import { empty } from "./explorer/controls.js";
import { drawWith, redraw } from "./explorer/drawing.js";
import { duplicates } from "./explorer/duplicates.js";
import { pickingBar } from "./explorer/examples.js";
import { filters } from "./explorer/filters.js";
import { header, reading, searchWith, toast } from "./explorer/header.js";
import { isLoading, sweep, trouble } from "./explorer/loading.js";
import { match, visitMatch } from "./explorer/match.js";
import { drawDialog } from "./explorer/notices.js";
import { overview } from "./explorer/overview.js";
import { moveButton, piles } from "./explorer/piles.js";
import { search } from "./explorer/search.js";
import { selectionBar } from "./explorer/selection.js";
import { at, same } from "./explorer/state.js";
import { isWriting, now, redo, resume, step, undo } from "./explorer/steps.js";
import { takingFiles, uploading } from "./explorer/uploads.js";

/** @import {State} from "./explorer/state.js" */

/** @type {Record<string, (state: State) => HTMLElement>} */
const VIEWS = { overview, browse, alike: search, hits: search, piles, duplicates, match };
const UNFILTERED = ["duplicates", "match"];
/** @param {string} selector */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
// How far each page was scrolled when it was left.
const places = new Map();
let shown = "";
let asked = now().query;

/**
 * What makes it another page, and no change to this one.
 * @param {State} state
 */
function subjectOf({ view, query, text, where, find }) {
  return JSON.stringify(
    at(VIEWS, view) === search ? [view, query, text] : view === "browse" ? [view, where, find] : view,
  );
}

const signedOut = () =>
  empty(
    h("h2", { role: "alert" }, "This page is no longer signed in"),
    h("p", {}, "The explorer has a new address each time that it starts. Open the one that the command printed last."),
    h("p", {}, "If it was started with a password, reload this page. All that you saved is kept."),
  );

/** @param {State} state */
function content(state) {
  if (progress.isSignedOut) return signedOut();
  const view = at(VIEWS, state.view) ?? overview;
  if (progress.version) return h("div", { key: view.name }, view(state));
  return progress.error ? empty("Mend that, and start the command again.") : waiting("Waiting for the first pictures…");
}

/** @param {State} state */
function foot(state) {
  const isReady = Boolean(progress.version);
  const moves = isReady && state.view === "piles" && state.selected.length > 0 && moveButton(state);
  const bar = isReady && (state.picking ? pickingBar(state) : selectionBar(state, moves));
  update(part("#bar"), bar);
  update(part("#toast"), toast());
  const error = progress.error && failure({ message: progress.error });
  update(part("#progress"), !progress.isSignedOut && (trouble() || error || (progress.busy && reading())));
}

function draw() {
  const [state, subject] = [now(), subjectOf(now())];
  const isNew = subject !== shown;
  if (isNew) places.set(shown, scrollY);
  if (isNew && state.view === "match") visitMatch();
  document.title = [collection.title, "aspect-fsl"].filter(Boolean).join(" · ");
  document.body.classList.toggle("selecting", Boolean(state.picking || state.selected.length));
  update(part("header"), header(state));
  update(part("#filters"), !UNFILTERED.includes(state.view) && filters(state));
  update(part("main"), content(state));
  foot(state);
  drawDialog();
  const isBusy = isLoading() || isWriting() || uploading.get() > 0 || (!progress.version && !progress.error);
  document.body.toggleAttribute("data-busy", isBusy);
  sweep();
  shown = subject;
  if (isNew) {
    // On a narrow page the ways to ask lie above the hits, and must stay under the user's finger.
    const isAsking = same(state.query, asked) && document.querySelector(".unfold")?.checkVisibility();
    if (!(isAsking && document.activeElement?.closest("aside"))) scrollTo(0, places.get(subject) ?? 0);
    if (!same(state.query, asked)) document.querySelector("aside")?.scrollTo(0, 0);
    asked = state.query;
    requestAnimationFrame(redraw);
  }
}

/** @param {KeyboardEvent} event */
function onkeydown(event) {
  const typing = "input:not([type=checkbox], [type=range]), textarea";
  if (part("dialog[open]") || (event.target instanceof Element && event.target.matches(typing))) return;
  if (
    event.key === "b" &&
    !(event.target instanceof HTMLSelectElement || event.ctrlKey || event.metaKey || event.altKey)
  )
    part("#bar button:not(.count)")?.focus();
  if (event.key === "Escape") step({ selected: [] });
  if (event.key.toLowerCase() !== "z" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  (event.shiftKey ? redo : undo)();
}

addEventListener("keydown", onkeydown);
for (const [name, handler] of Object.entries(takingFiles(searchWith))) {
  document.body.addEventListener(name.slice(2), /** @type {EventListener} */ (/** @type {unknown} */ (handler)));
}
history.scrollRestoration = "manual";
resume();
drawWith(draw);
follow();
