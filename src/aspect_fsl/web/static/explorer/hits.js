// The hits of one search, and the marks that refine it.
import { h } from "../dom.js";
import { canSearch, inWords, isRefined, isVague, opening, request, savedSearch, shown, wayOf } from "./asking.js";
import { namesOf } from "./browse.js";
import { button, capital, empty, section, warned } from "./controls.js";
import { detail } from "./drawing.js";
import { advice, offers } from "./examples.js";
import { loaded, patiently, when } from "./loading.js";
import { nameOf, removable } from "./pictures.js";
import { savedSearches } from "./saving.js";
import { holds, joined, without } from "./state.js";
import { linkTo, step } from "./steps.js";
import { listOf, selectMore, tabStop, tile } from "./tiles.js";

/** @import {Box, State} from "./state.js" */
/** @import {List} from "./tiles.js" */
/** @typedef {{file_name: string, score: number, box?: Box}} Hit */

const [PAGE, MOST_HITS] = [48, 1000];
// A score is the chance that a hit fits.
export const FITS = 0.5;
// In milliseconds. The hits stay under the pointer for so long after a mark, since more may follow.
const STILL = 600;
// With some hits above the line, and with none.
const LINES = {
  clear: ["The hits below this line probably do not fit.", "Probably nothing fits. These come closest."],
  vague: [
    "The hits below this line are less alike, and may not fit.",
    "Nothing is very much alike. These come closest.",
  ],
};
const longer = detail({ subject: "", most: PAGE });
let markedAt = -Infinity;

/** @type {(name: string, kind: "like" | "dislike") => void} */
function mark(name, kind) {
  markedAt = performance.now();
  step((state) => ({
    like: without(state.like, name),
    dislike: without(state.dislike, name),
    ...(!holds(state[kind], name) && { [kind]: joined(state[kind], [name]) }),
  }));
}

/**
 * To search from a hit, with all that was taught.
 * @type {(state: State, hit: Hit) => ReturnType<typeof linkTo>}
 */
function walk(state, { file_name: name, box }) {
  if (!state.query && !isRefined({ ...state, text: "" })) return linkTo(...opening(name));
  return linkTo((now) => ({
    query: name,
    box: (now.box && box) ?? null,
    text: "",
    like: without(now.like, name),
    dislike: without(now.dislike, name),
  }));
}

/** @type {(state: State, list: List, place: number, hit: Hit) => HTMLElement} */
function hitTile(state, list, place, hit) {
  const name = hit.file_name;
  /** @type {(kind: "like" | "dislike", label: string) => HTMLElement} */
  const marker = (kind, label) =>
    button(label, () => mark(name, kind), {
      class: kind,
      tabindex: tabStop(list, place),
      "aria-label": `${label} like ${nameOf(name)}`,
      "aria-pressed": `${holds(state[kind], name)}`,
    });
  const actions = h("div.actions", {}, marker("like", "More"), marker("dislike", "Less"));
  return tile(list, place, name, { box: hit.box, link: walk(state, hit) }, actions);
}

/** @type {(state: State, most: number, signal: AbortSignal) => Promise<{hits: Hit[], warnings?: string[], title: string, vague: boolean, readings: string[]}>} */
async function search(state, most, signal) {
  const asked = request(state);
  const { query, like, dislike } = state;
  const byMarks = !wayOf(state) && !state.box && like.length + dislike.length > 0;
  const evidence = byMarks ? { query, like, dislike } : shown(state);
  const [answer, { readings }] = await Promise.all([
    patiently("search", { ...asked, exclude_query: true, top_k: most }, signal),
    // Examples that are not in use cannot make a search fail.
    evidence ? patiently("readings", evidence, signal).catch(() => ({ readings: [] })) : { readings: [] },
  ]);
  const read = readings[0] === "look" ? undefined : readings[0];
  const title = capital(inWords(asked, byMarks || wayOf(state) === "examples" ? read : undefined));
  return { ...answer, title, vague: isVague(asked), readings: byMarks ? [] : readings };
}

/**
 * Liked pictures are no hits, but they are wanted.
 * @type {(state: State, hits: Hit[], fitting: number) => HTMLElement}
 */
function selectButton(state, hits, fitting) {
  const saved = savedSearch(state);
  const own = saved?.query === state.query ? saved.liked : [];
  const liked = joined(
    own,
    state.like.filter((each) => typeof each === "string"),
  );
  const names = namesOf(hits.slice(0, fitting || undefined));
  const which = names.length < hits.length ? `the ${names.length} above the line` : `these ${names.length}`;
  const label = `Select ${which}${liked.length ? `, and ${liked.length} liked` : ""}`;
  return button(label, () => selectMore([...liked, ...names]), { key: "all", disabled: !names.length });
}

/** @param {State} state */
export function hits(state) {
  if (!canSearch(state)) {
    return h("div.stack", {}, empty("Choose a picture, drop one here, or type some words above."), savedSearches());
  }
  const subject = JSON.stringify([state.query, state.text]);
  const most = longer.get().subject === subject ? longer.get().most : PAGE;
  const wait = Math.max(0, markedAt + STILL - performance.now());
  const asked = [request(state), shown(state), most];
  const found = loaded("hits", asked, (signal) => search(state, most, signal), { subject, wait });
  const content = when(found, "Searching…", ({ hits, warnings, title, vague, readings }) => {
    const list = listOf("hits", namesOf(hits));
    const fitting = [...hits, { score: 0 }].findIndex((each) => each.score < FITS);
    const tiles = hits.map((hit, place) => hitTile(state, list, place, hit));
    const line = LINES[vague ? "vague" : "clear"][fitting ? 0 : 1];
    if (fitting < hits.length) tiles.splice(fitting, 0, h("p.divide", {}, line));
    const more = () => longer.set({ subject, most: Math.min(MOST_HITS, most + 2 * PAGE) });
    return [
      h(
        "div.line.spread.tight.heading",
        {},
        h("h1", { "aria-live": "polite", title }, title),
        selectButton(state, hits, fitting),
      ),
      offers(state, readings),
      state.way === "examples" && advice(state),
      warned(warnings),
      hits.length ? h("div.grid", {}, tiles) : empty("No picture is left. Clear a filter or a mark."),
      (hits.length === most || found.busy) &&
        hits.length >= PAGE &&
        hits.length < MOST_HITS &&
        button("Show more", more),
    ];
  });
  return h("section.stack", { key: "hits", "aria-label": "Hits", "aria-busy": found.busy && "true" }, content);
}

/**
 * It has one height, so that a mark moves nothing.
 * @param {State} state
 */
export function marks(state) {
  /** @param {"like" | "dislike"} kind */
  const marked = (kind) =>
    state[kind].map((each) => {
      const label = h(`p.caption.${kind}`, {}, kind === "like" ? "More" : "Less");
      return removable(each, () => step((now) => ({ [kind]: without(now[kind], each) })), label);
    });
  const every = [...marked("like"), ...marked("dislike")];
  const clear = button("Clear marks", () => step({ like: [], dislike: [] }));
  return section(
    "Mark hits",
    h("div.marks", {}, every.length ? [every, clear] : h("p.soft", {}, "Press More or Less under some hits.")),
  );
}
