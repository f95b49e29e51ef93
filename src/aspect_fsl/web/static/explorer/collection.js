// What the server says of the collection as a whole. It follows the indexing, and what others write.
import { ask } from "../dom.js";
import { redraw } from "./drawing.js";

/** @import {Box} from "./state.js" */
/**
 * @typedef {object} SavedSearch
 * @property {string | null} query
 * @property {boolean} stands_alone Whether it needs no query.
 * @property {string[]} aspects
 * @property {number} examples
 * @property {number} marks
 * @property {string[]} liked
 * @property {Record<string, string>} change
 * @property {string[]} differ
 * @property {string[]} filters
 * @property {Box | null} box
 * @property {string | null} text
 */
/**
 * @typedef {object} Collection
 * @property {string} title
 * @property {boolean} writable
 * @property {boolean} words
 * @property {Record<string, {source: string, sorts: boolean, search?: SavedSearch}>} aspects
 * @property {string[]} dividing
 * @property {{column: string, values?: string[], min?: number, max?: number}[]} filters
 */

/** @type {Collection} */
export let collection = { title: "", writable: false, words: false, aspects: {}, dividing: [], filters: [] };
export let progress = {
  busy: true,
  done: 0,
  total: 0,
  pictures: 0,
  error: /** @type {string | null} */ (null),
  // Whether the server no longer lets this page in, as after a restart.
  isSignedOut: false,
  notes: /** @type {string[]} */ ([]),
  // Of the index. It is empty until the collection is known.
  version: "",
};
let started = 0;
let applied = 0;
let timer = 0;

/** Asks anew, and gives what puts the answer in place, so that a step can come at the same moment. */
export async function refresh() {
  const turn = ++started;
  let [told, known, failed] = [progress, collection, false];
  try {
    const answer = await ask("explorer/progress");
    if (answer.version !== progress.version) known = await ask("explorer/collection");
    told = answer;
  } catch (error) {
    told = { ...progress, error: Object(error).message, isSignedOut: Object(error).status === 401 };
    failed = true;
  }
  return () => {
    if (turn < applied) return;
    [applied, progress, collection] = [turn, told, known];
    clearTimeout(timer);
    if (failed || told.busy) timer = setTimeout(follow, 1000);
    redraw();
  };
}

export const follow = async () => (await refresh())();

addEventListener("focus", follow);
addEventListener("signedout", () => progress.isSignedOut || follow());
