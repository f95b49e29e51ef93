// All pictures that pass. Only the rows in sight are in the page, so that their number does not matter.
import { counted, h } from "../dom.js";
import { button, empty, token, warned } from "./controls.js";
import { redraw } from "./drawing.js";
import { pickingHeading } from "./examples.js";
import { clearFilters } from "./filters.js";
import { fetched, patiently, when } from "./loading.js";
import { step } from "./steps.js";
import { listOf, selectAll, tile } from "./tiles.js";

/** @import {State} from "./state.js" */
/** @import {List} from "./tiles.js" */

const PAGE = 200;
const FOUND = 96;
const GAP = 10;

/** @type {(state: State, offset: number, limit: number) => string} */
const rows = ({ where }, offset, limit) =>
  `rows?${new URLSearchParams({ where: JSON.stringify(where), offset: `${offset}`, limit: `${limit}` })}`;
/** @type {(state: State, number: number) => ReturnType<typeof fetched>} */
const page = (state, number) =>
  fetched(`page ${number}`, rows(state, number * PAGE, PAGE), undefined, { subject: state.where });
/** @param {{file_name: string}[]} found */
export const namesOf = (found) => found.map((each) => each.file_name);

/** @type {(state: State, list: List) => HTMLElement} */
function inSight(state, list) {
  const element = document.querySelector(".window");
  // It can be measured once it is there.
  if (!element) requestAnimationFrame(redraw);
  const { width, top } = element?.getBoundingClientRect() ?? { width: innerWidth - 40, top: 0 };
  const columns = Math.max(3, Math.floor(width / 150));
  const side = (width + GAP) / columns;
  const first = Math.max(0, Math.floor(-top / side) - 2) * columns;
  const end = Math.min(list.length, (Math.ceil((innerHeight - top) / side) + 2) * columns);
  const tiles = [];
  for (let place = first; place < end; place++) {
    const name = page(state, Math.floor(place / PAGE)).value?.rows[place % PAGE]?.file_name;
    const [left, down] = [(place % columns) * side, Math.floor(place / columns) * side];
    const style = { left: `${left}px`, top: `${down}px`, width: `${side - GAP}px` };
    if (name !== undefined) tiles.push(tile({ ...list, drawn: [first, end - 1] }, place, name, { style }));
  }
  return h("div.window", { style: { height: `${Math.ceil(list.length / columns) * side}px` } }, tiles);
}

/** @type {(state: State, list: List, warnings?: string[]) => HTMLElement[]} */
function heading(state, list, warnings) {
  const hint = h("p.soft", {}, "Click a picture to see what is like it. Tick some to label or download them.");
  const all = button("Select all", () => selectAll(list));
  const own = h("div.line.spread", {}, h("div.line", {}, h("h1", {}, counted(list.length, "picture")), hint), all);
  return [state.picking ? pickingHeading(state) : own, ...warned(warnings)];
}

/**
 * Pictures to pick from, found by words.
 * @param {State} state
 */
function byWords(state) {
  const found = fetched("found", "search", { text: state.find, where: state.where, top_k: FOUND });
  return [
    pickingHeading(state),
    h(
      "div.line",
      {},
      token(state.find, () => step({ find: "" })),
    ),
    when(found, "Searching…", ({ hits }) => {
      const list = listOf("found", namesOf(hits));
      return h(
        "div.grid",
        {},
        namesOf(hits).map((name, place) => tile(list, place, name)),
      );
    }),
  ];
}

/** @param {State} state */
export function browse(state) {
  if (state.picking && state.find) return h("div.stack", {}, byWords(state));
  const content = when(page(state, 0), "Loading pictures…", ({ total, warnings }) => {
    if (!total) return empty(h("p", {}, "No picture passes these filters."), warned(warnings), clearFilters());
    /** @type {List["slice"]} */
    const slice = async (start, end) => namesOf((await patiently(rows(state, start, end - start), undefined)).rows);
    const list = { name: "all", length: total, slice };
    return [heading(state, list, warnings), inSight(state, list)];
  });
  return h("div.stack", {}, content);
}

addEventListener("scroll", () => document.querySelector(".window") && redraw(), { passive: true });
addEventListener("resize", redraw);
