// A row of hits for each aspect that divides the collection.
import { h } from "../dom.js";
import { inWords, isParticular, isVague, keeping, keptNow, request, wayOf } from "./asking.js";
import { namesOf } from "./browse.js";
import { collection } from "./collection.js";
import { capital } from "./controls.js";
import { FITS } from "./hits.js";
import { fetched, when } from "./loading.js";
import { at } from "./state.js";
import { linkTo } from "./steps.js";
import { listOf, tile } from "./tiles.js";

/** @import {Hit} from "./hits.js" */
/** @import {State} from "./state.js" */

const HITS = 12;

/** @type {(state: State, change: (state: State) => Partial<State>) => HTMLElement} */
function row(state, change) {
  const asked = request({ ...state, ...change(state) });
  const title = capital(inWords(asked));
  const found = fetched(
    `row ${title}`,
    "search",
    { ...asked, exclude_query: true, top_k: HITS },
    { subject: state.query },
  );
  const content = when(found, "Searching…", (/** @type {{hits: Hit[]}} */ { hits }) => {
    const list = listOf(title, namesOf(hits));
    const tiles = hits.map(({ file_name, box }, place) => tile(list, place, file_name, { box }));
    const fitting = hits.findIndex((each) => each.score < FITS);
    if (fitting >= 0) tiles.splice(fitting, 0, h("p.divide", {}, isVague(asked) ? "less alike" : "probably no fit"));
    return tiles.length ? tiles : h("p.soft", {}, "No other picture passes the filters. Clear some.");
  });
  const more = h("a", { ...linkTo(change), "aria-label": `${title}: see more and refine` }, "See more and refine");
  const top = h("div.line.spread", {}, h("h2", {}, title), more);
  return h(
    "section.stack.close",
    { key: title, "aria-label": title },
    top,
    h("div.strip", { key: state.query }, content),
  );
}

/**
 * A saved search for a part, a change or some words says little about another picture.
 * @type {(name: string, state: State) => boolean}
 */
function serves(name, { query }) {
  const search = at(collection.aspects, name)?.search;
  if (!search || search.query === query || !(search.query || search.stands_alone)) return true;
  return !isParticular(search);
}

/** @param {State} state */
export function alike(state) {
  const [first, ...others] = keptNow(state);
  const names = collection.dividing.filter((name) => serves(name, state));
  const isTaught = wayOf(state) && (others.length > 0 || !names.includes(first));
  const rows = [...names.map((name) => keeping({ [name]: 1 })), keeping({})];
  const taught = isTaught && row(state, () => ({ view: "hits" }));
  return h(
    "div.stack.roomy",
    { key: "alike" },
    h("h1.unseen", {}, "Like this picture"),
    taught,
    rows.map((change) => row(state, change)),
  );
}
