// All that the user has asked and chosen, and its form in the address.

/** @typedef {string | {upload: string}} Picture A file name of the index, or one that was dropped in. */
/** @typedef {[number, number, number, number]} Box Left, top, right and bottom, as fractions. */
/** @typedef {string | null | {min?: number, max?: number}} Condition With null, no value. */
/** @typedef {{query: Picture | null, candidates: Picture[], examples: Picture[]}} Task */

const EMPTY = {
  view: "overview",
  where: /** @type {Record<string, Condition>} */ ({}),
  across: "",
  down: "",

  query: /** @type {Picture | null} */ (null),
  box: /** @type {Box | null} */ (null),
  text: "",
  // Of the three ways to say what counts, the one that was used last. The others wait their turn.
  way: "",
  aspect: /** @type {Record<string, number>} */ ({}),
  values: /** @type {string[]} */ ([]),
  examples: /** @type {Picture[]} */ ([]),
  groups: /** @type {Picture[][]} */ ([]),
  // The aspect whose values are shown for editing.
  named: "",
  change: /** @type {Record<string, string>} */ ({}),
  differ: /** @type {string[]} */ ([]),
  like: /** @type {Picture[]} */ ([]),
  dislike: /** @type {Picture[]} */ ([]),

  // "examples" or the number of a group, while pictures are picked for that.
  picking: "",
  picks: /** @type {Picture[]} */ ([]),
  find: "",

  by: "",
  typed: /** @type {string[]} */ ([]),
  // Match shows a sample until there is one.
  task: /** @type {Task | null} */ (null),
  // It may be too long for an address.
  selected: /** @type {string[]} */ ([]),
};
/** @typedef {typeof EMPTY} State */

/** @type {(first: unknown, second: unknown) => boolean} */
export const same = (first, second) => JSON.stringify(first) === JSON.stringify(second);
/** @type {<Item>(list: Item[], item: Item) => boolean} */
export const holds = (list, item) => list.some((each) => same(each, item));
/** @type {<Item>(list: Item[], ...items: Item[]) => Item[]} */
export function without(list, ...items) {
  const gone = new Set(items.map((each) => JSON.stringify(each)));
  return list.filter((each) => !gone.has(JSON.stringify(each)));
}
/** @type {<Item>(...lists: Item[][]) => Item[]} */
export const joined = (...lists) => [...new Map(lists.flat().map((each) => [JSON.stringify(each), each])).values()];
/** @type {<Value>(record: Record<string, Value>, key: string) => Record<string, Value>} */
export const lacking = (record, key) => Object.fromEntries(Object.entries(record).filter(([each]) => each !== key));
/**
 * Users choose the keys, and one may be "constructor".
 * @type {<Value>(record: Record<string, Value>, key: string) => Value | undefined}
 */
export const at = (record, key) => (Object.hasOwn(record, key) ? record[key] : undefined);

/** @type {(value: any) => boolean} */
const isPicture = (value) => typeof value === "string" || typeof value?.upload === "string";
/** @type {(value: any) => boolean} */
const arePictures = (value) => Array.isArray(value) && value.every(isPicture);
/** @type {Record<string, (value: any) => boolean>} */
const FITS = {
  query: isPicture,
  box: (value) => Array.isArray(value) && value.length === 4 && value.every(Number.isFinite),
  groups: (value) => Array.isArray(value) && value.every(arePictures),
  task: (value) => arePictures(value?.candidates) && arePictures(value?.examples),
};

/** @type {(key: string, value: any, empty: unknown) => boolean} */
function fits(key, value, empty) {
  if (key in FITS) return FITS[key](value);
  return Array.isArray(empty)
    ? arePictures(value)
    : typeof value === typeof empty && value !== null && !Array.isArray(value);
}

/** @param {string} address */
export function parsed(address) {
  const given = new URLSearchParams(address.slice(1));
  const parts = Object.entries(EMPTY).map(([key, empty]) => {
    const text = given.get(key);
    try {
      const value = text === null || typeof empty === "string" ? text : JSON.parse(text);
      return [key, fits(key, value, empty) ? value : empty];
    } catch {
      // A link that was cut short opens without that part.
      return [key, empty];
    }
  });
  return /** @type {State} */ (Object.fromEntries(parts));
}

/** @param {State} state */
export function address(state) {
  const parts = Object.entries(state)
    .filter(([key, value]) => key !== "selected" && !same(value, at(EMPTY, key)))
    .map(([key, value]) => [key, typeof at(EMPTY, key) === "string" ? `${value}` : JSON.stringify(value)]);
  return `#${new URLSearchParams(parts)}`;
}
