// What the collection holds: its aspects with their values, or two of them as a grid.
import { counted, h } from "../dom.js";
import { browse } from "./browse.js";
import { collection, progress } from "./collection.js";
import { asOptions, button, capital, empty, menu, NO_VALUE, warned } from "./controls.js";
import { detail } from "./drawing.js";
import { clearFilters } from "./filters.js";
import { sortable } from "./labelling.js";
import { fetched, when } from "./loading.js";
import { image } from "./pictures.js";
import { deleteButton, savedSearches } from "./saving.js";
import { at } from "./state.js";
import { linkTo, step } from "./steps.js";

/** @import {State} from "./state.js" */
/** @typedef {{value: string | null, count: number, pictures: string[]}} Value */
/** @typedef {{total: number, counted: number, final: boolean, warnings?: string[]}} Counts */
/** @typedef {{values: Value[], left_out: number}} Side */

// The values that are shown at first: of one aspect among several, and of a lone one.
const [FIRST_VALUES, FIRST_OF_ONE] = [19, 59];
// In milliseconds. Counting in full would slow the first thumbnails down.
const PICTURES_FIRST = 800;
const unfolded = detail(/** @type {string[]} */ ([]));

/**
 * A large collection is counted from a draw first, and then in full.
 * @type {(route: string, asked: object) => ReturnType<typeof fetched>}
 */
function counts(route, asked) {
  const first = fetched(route, `explorer/${route}`, asked, { subject: asked });
  if (first.busy || !first.value || first.value.final || progress.busy) return first;
  const subject = [asked, progress.version];
  const full = fetched(
    `whole ${route}`,
    `explorer/${route}`,
    { ...asked, fully: true },
    { subject, wait: PICTURES_FIRST },
  );
  return full.value ? full : first;
}

/** @type {(count: number, counts: Counts) => string} */
const figure = (count, { total, counted }) =>
  counted < total ? `≈ ${Number(count.toPrecision(2)).toLocaleString("en")}` : count.toLocaleString("en");

/** @param {Record<string, string | null>} values */
const showing = (values) => linkTo(({ where }) => ({ view: "browse", where: { ...where, ...values } }));

/** @type {(aspect: {name: string, source: string, values: Value[]}, counts: Counts, first: number) => HTMLElement} */
function aspectRow({ name, source, values }, found, first) {
  const most = Math.max(...values.map((each) => each.count));
  /** @param {Value} each */
  const card = ({ value, count, pictures }) =>
    h(
      "a.value",
      { key: `${value}`, "aria-label": `${value ?? NO_VALUE}, ${figure(count, found)}`, ...showing({ [name]: value }) },
      h(
        "span.mosaic",
        {},
        pictures.map((picture) => image(picture)),
      ),
      h("span.share", { style: { width: `${(100 * count) / most}%` } }),
      h("span.named", {}, value ?? NO_VALUE),
      h("span.badge", {}, figure(count, found)),
    );
  const isFolded = values.length > first + 1 && !unfolded.get().includes(name);
  const unfold = button(`All ${values.length} values`, () => unfolded.set([...unfolded.get(), name]));
  const origin = { discovered: "found in the pictures", saved: "yours", column: "from labels or a table" }[source];
  const isSaved = at(collection.aspects, name)?.source === "saved" && source !== "column";
  return h(
    "section.stack",
    { key: name, "aria-label": name },
    h(
      "div.line",
      {},
      h("h2", {}, capital(name)),
      h("span.soft", {}, origin, isSaved && source !== "saved" && ", and corrected by you"),
      collection.writable && h("a.soft", linkTo({ view: "piles", by: name, typed: [] }), "Correct it"),
      isSaved && deleteButton(name, source === "saved" ? "Delete" : "Delete my corrections"),
    ),
    h("div.values", {}, values.slice(0, isFolded ? first : undefined).map(card), isFolded && unfold),
  );
}

/** @type {(state: State, found: Counts & {across: Side, down: Side, cells: Value[][]}) => HTMLElement} */
function table({ across, down }, found) {
  const most = Math.max(...found.cells.flat().map((each) => each.count));
  /** @type {(scope: string, name: string, each: Value) => HTMLElement} */
  const heading = (scope, name, { value, count }) =>
    h("th", { scope }, h("a", showing({ [name]: value }), value ?? NO_VALUE), h("div.soft", {}, figure(count, found)));
  /** @type {(cell: Value, column: string | null, row: string | null) => HTMLElement} */
  function cell({ count, pictures }, column, row) {
    if (!count) return h("td.gap", {}, h("span.unseen", {}, "none"));
    const label = `${column ?? NO_VALUE} and ${row ?? NO_VALUE}, ${figure(count, found)}`;
    const link = { "aria-label": label, title: label, ...showing({ [across]: column, [down]: row }) };
    const style = { "--crowd": `${Math.sqrt(count / most)}` };
    return h(
      "td",
      { style, class: count > most / 3 && "crowd" },
      h("a", link, image(pictures[0]), figure(count, found)),
    );
  }
  const rows = found.down.values.map((row, place) =>
    h(
      "tr",
      {},
      heading("row", down, row),
      found.cells[place].map((each, column) => cell(each, found.across.values[column].value, row.value)),
    ),
  );
  const top = h(
    "tr",
    {},
    h("td"),
    found.across.values.map((each) => heading("col", across, each)),
  );
  const left = found.across.left_out + found.down.left_out;
  return h(
    "div.stack",
    { key: "grid" },
    h(
      "div.crossed",
      {},
      h("table", { "aria-label": `${across} by ${down}` }, h("thead", {}, top), h("tbody", {}, rows)),
    ),
    left > 0 && h("p.soft", {}, `${counted(left, "rarer value")} did not fit. A filter brings them in.`),
  );
}

/** @param {State} state */
function gridChoice({ across, down }) {
  const names = sortable();
  /** @type {(side: "across" | "down", chosen: string, other: string) => HTMLElement} */
  function side(side, chosen, other) {
    const options = asOptions([...names, chosen].filter((name) => name !== other));
    return menu(capital(side), [["", `${side}…`], ...options], chosen, (name) => step({ [side]: name }));
  }
  if (names.length < 2 && !(across || down)) return null;
  const close = button("No grid", () => step({ across: "", down: "" }), { disabled: !(across || down) });
  return h(
    "div.line.axes",
    {},
    "Lay out as a grid:",
    h("span.line.tight", {}, side("across", across, down), side("down", down, across)),
    close,
  );
}

/** @param {State} state */
export function overview(state) {
  const { where, across, down } = state;
  const isGrid = Boolean(across && down);
  const found = isGrid ? counts("grid", { across, down, where }) : counts("overview", { where });
  const { total, counted: drawn, aspects, warnings } = found.value ?? {};
  if (total && aspects?.length === 0) {
    const cause = progress.busy
      ? "No aspect stands out in the pictures that are read so far."
      : "No aspect clearly divides these pictures. That takes at least 24, and a model that knows words.";
    return h("div.stack", {}, savedSearches(), h("p.soft", {}, cause), browse(state));
  }
  const hint = isGrid
    ? "The stronger a cell's colour, the more pictures it has."
    : "Choose a value to see its pictures.";
  const title = h("h1", {}, total === undefined ? "Overview" : counted(total, "picture"));
  const estimate = drawn < total && ` The counts are estimated from ${counted(drawn, "picture")}.`;
  const all = h("a", linkTo({ view: "browse" }), "See them all");
  return h(
    "div.stack.roomy",
    {},
    h(
      "div.stack.close",
      {},
      h("div.line.spread", {}, h("div.line", {}, title, all), gridChoice(state)),
      h("p.soft", {}, hint, estimate),
    ),
    warned(warnings),
    savedSearches(),
    when(found, "Counting…", (value) => {
      if (!total) return empty(h("p", {}, "No picture passes these filters."), clearFilters());
      return isGrid
        ? table(state, value)
        : aspects.map((/** @type {any} */ each) =>
            aspectRow(each, value, aspects.length > 1 ? FIRST_VALUES : FIRST_OF_ONE),
          );
    }),
  );
}
