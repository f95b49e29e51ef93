// From the state to the one request that is both searched with and saved, and its name in words.
import { counted } from "../dom.js";
import { collection } from "./collection.js";
import { listed } from "./controls.js";
import { tell } from "./notices.js";
import { at, lacking, same, without } from "./state.js";
import { lastStep, now } from "./steps.js";

/** @import {SavedSearch} from "./collection.js" */
/** @import {Picture, State} from "./state.js" */

/** What holds for one query alone. */
export const OF_ONE_QUERY = { box: null, text: "", change: {}, differ: [], like: [], dislike: [] };

/** @param {State} state */
export const kept = ({ aspect }) => Object.keys(aspect).filter((name) => aspect[name] > 0);

/**
 * With two groups that are big enough, those. Otherwise one picture of each group joins the examples.
 * @param {State} state
 * @returns {{groups?: Picture[][], examples?: Picture[]} | null}
 */
export function shown(state) {
  const groups = state.groups.filter((each) => each.length > 1);
  const examples = [...state.examples, ...state.groups.flatMap((each) => each.slice(0, 1))];
  return groups.length > 1 ? { groups } : examples.length > 1 ? { examples } : null;
}

/** @param {State} state */
function ways(state) {
  const names = kept(state);
  const mix = names.length > 1 ? Object.fromEntries(names.map((name) => [name, state.aspect[name]])) : names[0];
  return {
    examples: shown(state),
    values: state.values.length > 1 ? { values: state.values } : null,
    aspect: names.length ? { aspect: mix } : null,
  };
}

/**
 * The way that counts: "aspect", "values" or "examples", or none for plain similarity.
 * @param {State} state
 */
export function wayOf(state) {
  const every = Object.entries(ways(state)).filter(([, asked]) => asked);
  return every.map(([way]) => way).find((way) => !state.way || way === state.way);
}

/**
 * The names that count now.
 * @param {State} state
 */
export const keptNow = (state) => (wayOf(state) === "aspect" ? kept(state) : []);

/**
 * What the saved search holds, if one alone is used.
 * @param {State} state
 */
export function savedSearch(state) {
  const [name, ...others] = keptNow(state);
  return name && !others.length ? at(collection.aspects, name)?.search : undefined;
}

/**
 * Whether a saved search is for a part, a change or some words, which an aspect alone cannot say.
 * @param {SavedSearch} [search]
 */
export const isParticular = (search) =>
  Boolean(search && (search.box || search.text || search.differ.length || Object.keys(search.change).length));

/** @param {State} state */
export const hasPicture = (state) => Boolean(state.query || state.like.length);
/** @param {State} state */
export const canSearch = (state) => Boolean(hasPicture(state) || state.text || savedSearch(state)?.stands_alone);

/**
 * @param {State} state
 * @returns {Partial<Omit<State, "aspect">> & {aspect?: string | Record<string, number>}}
 */
export function request(state) {
  const { query, box, like, dislike, change, differ, where } = state;
  // An aspect says how to be like a picture.
  const way = (hasPicture(state) || savedSearch(state)?.stands_alone) && at(ways(state), wayOf(state) ?? "");
  const text = state.text || undefined;
  return {
    ...(query && { query, box }),
    text,
    ...way,
    ...(hasPicture(state) && { change, differ }),
    like,
    dislike,
    where,
  };
}

/**
 * @param {ReturnType<typeof request>} asked
 * @param {string} [read] The aspect that the examples or the marks show.
 */
export function inWords({ query, box, text, aspect, values, examples, groups, change, differ, like, dislike }, read) {
  const parts = [];
  const marks = (like?.length ?? 0) + (dislike?.length ?? 0);
  const changes = [
    ...Object.entries(change ?? {}).map(([name, value]) => `${value} in ${name}`),
    ...(differ ?? []).map((name) => `different in ${name}`),
  ];
  if (box) parts.push("this part");
  if (examples || groups)
    parts.push(`alike in ${read ?? "some way"}, read from your ${groups ? "groups" : "examples"}`);
  else if (values) parts.push(`alike in being ${listed(values, "disjunction")}`);
  else if (typeof aspect === "string" && at(collection.aspects, aspect)?.search) parts.push(`your search “${aspect}”`);
  else if (aspect) parts.push(`alike in ${listed(typeof aspect === "string" ? [aspect] : Object.keys(aspect))}`);
  else if (query && !box) parts.push(changes.length ? "this" : read ? `alike in ${read}` : "alike overall");
  if (changes.length) parts.push(`but ${listed(changes)}`);
  if (text) parts.push(`“${text}”`);
  if (marks) parts.push(`refined by ${counted(marks, "mark")}`);
  return parts.join(", ");
}

/**
 * With plain similarity or marks alone, scores run low, so a page must not say that a hit does not fit.
 * @param {ReturnType<typeof request>} asked
 */
export const isVague = ({ box, text, aspect, values, examples, groups, change = {}, differ = [] }) =>
  !(box || text || aspect || values || examples || groups || Object.keys(change).length || differ.length);

/**
 * Make these the aspects that count. One that is kept cannot also change.
 * @type {(aspect: Record<string, number>) => (state: State) => Partial<State>}
 */
export const keeping = (aspect) => (state) => {
  const names = kept({ ...state, aspect });
  const [change, differ] = [names.reduce(lacking, state.change), without(state.differ, ...names)];
  return { view: "hits", way: "aspect", aspect, change, differ };
};

/**
 * Change the examples or the values, and have them count.
 * @type {(way: string, change?: (state: State) => Partial<State>) => (state: State) => Partial<State>}
 */
export const teaching = (way, change) => (state) => ({ view: "hits", way, ...change?.(state) });

/**
 * A step to a new search, and what to do after it. Examples, values and a mix serve any query, and stay.
 * @type {(change: Partial<State>) => [(state: State) => Partial<State>, () => void]}
 */
export function afresh(change) {
  const marks = now().like.length + now().dislike.length;
  return [
    (state) => {
      const aspect = kept(state).length > 1 ? state.aspect : {};
      return {
        ...OF_ONE_QUERY,
        query: null,
        aspect,
        named: state.values.length ? state.named : "",
        ...change,
      };
    },
    () =>
      marks && tell(`This is a new search, so it starts without the last one's ${counted(marks, "mark")}.`, lastStep()),
  ];
}

/**
 * As `afresh`, to what is like a picture.
 * @param {Picture} query
 * @returns {ReturnType<typeof afresh>}
 */
export const opening = (query) =>
  same(query, now().query)
    ? [() => ({ view: isRefined(now()) ? "hits" : "alike" }), () => {}]
    : afresh({ view: "alike", query });

/**
 * Whether it has anything that holds for one query alone.
 * @param {State} state
 */
export const isRefined = (state) => !same({ ...state, ...OF_ONE_QUERY }, state);
