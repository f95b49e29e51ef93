// The query, on which a box is dragged.
import { h } from "../dom.js";
import { savedSearch } from "./asking.js";
import { button } from "./controls.js";
import { detail } from "./drawing.js";
import { fetched } from "./loading.js";
import { enlarge, framed, inPath, nameOf } from "./pictures.js";
import { now, step } from "./steps.js";

/** @import {Box, Picture, State} from "./state.js" */
/** @typedef {PointerEvent & {currentTarget: HTMLElement}} Pointing */

// Of a side. A shorter drag was meant as a click.
const LEAST = 0.03;
const STRIDE = 0.05;
/** @type {Record<string, [number, number] | undefined>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const dragged = detail(/** @type {{from: number[], box: Box} | null} */ (null));

/** @type {(value: number, least?: number, most?: number) => number} */
const within = (value, least = 0, most = 1) => Math.round(1000 * Math.max(least, Math.min(most, value))) / 1000;

/** @param {Pointing} event */
function point({ currentTarget, clientX, clientY }) {
  const { left, top, width, height } = currentTarget.getBoundingClientRect();
  return [within((clientX - left) / width), within((clientY - top) / height)];
}

/** @type {(first: number[], second: number[]) => Box} */
const spanned = ([x, y], [u, v]) => [Math.min(x, u), Math.min(y, v), Math.max(x, u), Math.max(y, v)];

/** @param {State} state */
export function boxOf(state) {
  const saved = savedSearch(state);
  return state.box ?? (saved?.query === state.query ? saved.box : null);
}

const dragging = {
  /** @param {Pointing} event */
  onpointerdown(event) {
    if (event.button) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    dragged.set({ from: point(event), box: spanned(point(event), point(event)) });
  },
  /** @param {Pointing} event */
  onpointermove(event) {
    const from = dragged.get()?.from;
    if (from) dragged.set({ from, box: spanned(from, point(event)) });
  },
  onpointerup() {
    const box = dragged.get()?.box;
    dragged.set(null);
    if (box && box[2] - box[0] >= LEAST && box[3] - box[1] >= LEAST) step({ view: "hits", box });
  },
  onpointercancel: () => dragged.set(null),
  /** @param {KeyboardEvent} event */
  onkeydown(event) {
    const [arrow, box] = [event.altKey ? undefined : ARROWS[event.key], boxOf(now())];
    if (!arrow && (box || event.key !== "Enter")) return;
    event.preventDefault();
    step({ view: "hits", box: box && arrow ? nudged(box, arrow, event.shiftKey) : [0.25, 0.25, 0.75, 0.75] });
  },
};

/** @type {(box: Box, arrow: [number, number], resizes: boolean) => Box} */
function nudged([left, top, right, bottom], [x, y], resizes) {
  if (resizes) return [left, top, within(right + x * STRIDE, left + LEAST), within(bottom + y * STRIDE, top + LEAST)];
  const [across, down] = [within(x * STRIDE, -left, 1 - right), within(y * STRIDE, -top, 1 - bottom)];
  return [within(left + across), within(top + down), within(right + across), within(bottom + down)];
}

/** @type {(state: State, query: Picture) => HTMLElement} */
export function queryPicture(state, query) {
  const box = dragged.get()?.box ?? boxOf(state);
  const label = "The query. Arrow keys move a box on it, and with Shift they resize it.";
  const attributes = { ...dragging, tabindex: 0, role: "application", "aria-label": label };
  return h(
    "div.query",
    {},
    h("div.picture", {}, framed(query, { box, size: "large" }, attributes)),
    h(
      "div.stack.close",
      {},
      h("p.caption", { title: nameOf(query) }, nameOf(query)),
      h(
        "p.soft",
        {},
        box && !state.box && !dragged.get() ? "The box is your saved search's." : "Drag a box to search by a part.",
      ),
      h(
        "div.line.small",
        {},
        button("Enlarge", () => enlarge(nameOf(query), [query])),
        button("Remove box", () => step({ box: null }), { disabled: !state.box }),
      ),
    ),
  );
}

/** @param {string} name */
export function details(name) {
  const cells = Object.entries(fetched("row", `rows/${inPath(name)}`, undefined, { subject: name }).value?.row ?? {});
  const lines = cells
    .filter(([, value]) => value.length)
    .map(([column, value]) => h("tr", {}, h("th", { scope: "row" }, column), h("td", {}, [value].flat().join(", "))));
  return (
    lines.length > 0 && h("details", { key: "row" }, h("summary", {}, "Its row in the table"), h("table", {}, lines))
  );
}
