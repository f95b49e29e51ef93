// Shows the view that the address names, and follows the indexing.
import { current, linkTo } from "./address.js";
import { alike } from "./alike.js";
import { browse } from "./browse.js";
import { ask, counted, failure, fill, h, waiting } from "./dom.js";
import { filters } from "./filters.js";
import { hits } from "./hits.js";
import { match } from "./match.js";
import { empty, fileButton, takesFiles } from "./parts.js";
import { piles } from "./piles.js";

const VIEWS = { browse, alike, hits, piles, match };
const $ = (selector) => document.querySelector(selector);
let collection;
let controller;
let shown;

function render() {
  if (!collection) return;
  const state = current();
  const view = Object.hasOwn(VIEWS, state.view) && (state.view !== "alike" || state.query) ? state.view : "browse";
  const focused = document.activeElement;
  // What the last view still waits for must not land in this one.
  controller?.abort();
  controller = new AbortController();
  const tab = view === "piles" || view === "match" ? view : "browse";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view === tab ? "page" : null;
  $("#words").text.value = state.text;
  fill($("#filters"), tab === "browse" && filters(state, collection));
  fill($("main"), VIEWS[view](state, collection, controller.signal, refresh));
  const subject = JSON.stringify([view, view !== "match" && state.query, state.text]);
  if (shown && shown !== subject) scrollTo(0, 0), $("main").focus({ preventScroll: true });
  else {
    const twin = [...document.querySelectorAll("[data-focus]")].find((each) => each.dataset.focus === focused.dataset.focus);
    (focused.isConnected ? focused : twin)?.focus({ preventScroll: true });
  }
  shown = subject;
}

async function refresh() {
  collection = await ask("explorer/collection");
  document.title = `${collection.title} · aspect-fsl`;
  $("#title").textContent = collection.title;
  $("#words").hidden = !collection.words;
}

function showProgress({ busy, done, total, error, notes }) {
  const text = total ? `Reading pictures: ${done.toLocaleString("en")} of ${total.toLocaleString("en")}.${collection ? " You can start with those that are here." : ""}` : "Getting ready. The first time, this downloads a model of 1.5 GB.";
  const open = $("#progress details")?.open;
  fill(
    $("#progress"),
    busy && h("div.soft", {}, text, h("progress", { "aria-label": "Reading pictures", max: total || null, value: total ? done : null })),
    error && failure(new Error(error)),
    notes.length > 0 && h("details", { open }, h("summary", {}, `${counted(notes.length, "note")} on this folder`), notes.map((note) => h("p.soft", {}, note))),
  );
}

async function follow(known) {
  let progress;
  try {
    progress = await ask("explorer/progress");
    showProgress(progress);
    if (progress.pictures !== known && (progress.pictures || !progress.busy)) {
      if (!progress.pictures && progress.error) return fill($("main"), empty("Mend that, and start the command again."));
      const first = !collection;
      await refresh();
      // Only the grid grows under the user's eyes.
      if (first || current().view === "browse") render();
      known = progress.pictures;
    }
  } catch (error) {
    fill($("#progress"), failure(error));
  }
  if (!progress || progress.busy || !collection) setTimeout(follow, 1000, known);
}

const asQuery = ([query]) => (location.hash = linkTo({ view: "alike", query }));
takesFiles(document.body, asQuery);
fill($("#upload"), fileButton("Search with a picture", asQuery));
$("#words").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = event.target.text.value.trim();
  location.hash = linkTo(text ? { view: "hits", text } : {});
});
history.scrollRestoration = "manual";
addEventListener("hashchange", render);
matchMedia("(min-width: 761px)").addEventListener("change", render);
fill($("main"), waiting("Waiting for the first pictures…"));
follow();
