// Pictures in a list, which are opened or selected, by pointer or by keyboard.
import { h } from "../dom.js";
import { opening } from "./asking.js";
import { detail } from "./drawing.js";
import { complain, tell } from "./notices.js";
import { framed, nameOf } from "./pictures.js";
import { joined, without } from "./state.js";
import { linkTo, now, step } from "./steps.js";

/** @import {Attributes, Children} from "../dom.js" */
/** @import {Box, Picture} from "./state.js" */
/**
 * @typedef {object} List
 * @property {string} name
 * @property {number} length
 * @property {(start: number, end: number) => string[] | Promise<string[]>} slice
 * @property {[number, number]} [drawn] The first and the last place in the page, if not all are.
 */

// What one request takes.
export const MOST_SELECTED = 1000;
export const DRAGGED = "application/x-aspect-fsl";
// In each list, Tab stops only at the picture that last had the focus.
const focused = detail(/** @type {Map<string, number>} */ (new Map()));
let anchor = { list: "", place: 0 };

/** @type {(name: string, names: string[]) => List} */
export const listOf = (name, names) => ({ name, length: names.length, slice: (start, end) => names.slice(start, end) });

/** While examples are picked, those take the selection's place. */
const chosen = () => (now().picking ? now().picks : now().selected);

/** @type {(names: string[], on?: boolean) => void} */
export function select(names, on = true) {
  const gone = new Set(/** @type {Picture[]} */ (names));
  const next = on ? joined(chosen(), names) : chosen().filter((each) => !gone.has(each));
  if (next.length > MOST_SELECTED) tell("A selection holds at most 1,000 pictures, so the rest are left out.");
  step({ [now().picking ? "picks" : "selected"]: next.slice(0, MOST_SELECTED) });
}

/**
 * As `select`, for a whole set at once. What was selected elsewhere may be forgotten by now.
 * @param {string[]} names
 */
export function selectMore(names) {
  const others = now().picking ? [] : without(now().selected, ...names);
  const alone = () => step({ selected: names.slice(0, MOST_SELECTED) });
  if (others.length)
    tell(`Added to the ${others.length} that you had selected.`, undefined, ["Select only these", alone]);
  select(names);
}

/** @type {(list: List, first: number, last: number, take?: (names: string[]) => void) => Promise<void>} */
async function selectBetween(list, first, last, take = select) {
  const [start, end] = [Math.min(first, last), Math.max(first, last) + 1];
  try {
    take(await list.slice(start, Math.min(end, start + MOST_SELECTED)));
    if (end - start > MOST_SELECTED) tell("A selection holds at most 1,000 pictures, so these are the first.");
  } catch (error) {
    complain(error);
  }
}

/** @param {List} list */
export const selectAll = (list) => selectBetween(list, 0, list.length - 1, selectMore);

/** @type {(list: List, place: number, name: string, withShift: boolean) => void} */
function toggle(list, place, name, withShift) {
  if (withShift && anchor.list === list.name) selectBetween(list, anchor.place, place);
  else select([name], !chosen().includes(name));
  anchor = { list: list.name, place };
}

/** @type {(tile: HTMLElement, key: string) => HTMLElement | undefined} */
function neighbour(tile, key) {
  const tiles = /** @type {HTMLElement[]} */ ([...(tile.parentElement?.querySelectorAll(":scope > .tile") ?? [])]);
  const [before, after] = [tiles.slice(0, tiles.indexOf(tile)).reverse(), tiles.slice(tiles.indexOf(tile) + 1)];
  /** @param {HTMLElement} each */
  const inLine = (each) => Math.abs(each.offsetLeft - tile.offsetLeft) < 2;
  return { ArrowLeft: before[0], ArrowRight: after[0], ArrowUp: before.find(inLine), ArrowDown: after.find(inLine) }[
    key
  ];
}

/** @type {(list: List, place: number, name: string) => (event: KeyboardEvent & {currentTarget: HTMLElement}) => void} */
const keys = (list, place, name) => (event) => {
  const next = event.altKey ? undefined : neighbour(event.currentTarget, event.key);
  if (next) {
    next.querySelector("a")?.focus();
    if (event.shiftKey) selectBetween(list, place, Number(next.dataset.place));
  } else if (event.key === " " && event.target instanceof HTMLAnchorElement) toggle(list, place, name, event.shiftKey);
  else if (event.key.toLowerCase() === "a" && (event.ctrlKey || event.metaKey)) selectAll(list);
  else return;
  event.preventDefault();
};

/**
 * The `tabindex` of the controls of one picture.
 * @type {(list: List, place: number) => number}
 */
export function tabStop(list, place) {
  const [first, last] = list.drawn ?? [0, list.length - 1];
  return place === Math.max(first, Math.min(last, focused.get().get(list.name) ?? 0)) ? 0 : -1;
}

/**
 * @param {List} list
 * @param {number} place
 * @param {string} name
 * @param {{box?: Box, boxes?: Box[], link?: Attributes, style?: object}} options The `link` is by default to what is like it.
 * @param {Children} below
 */
export function tile(list, place, name, { box, boxes, link, style } = {}, ...below) {
  const isChosen = chosen().includes(name);
  const opens = link ?? linkTo(...opening(name));
  /** @param {MouseEvent} event */
  const check = (event) => toggle(list, place, name, event.shiftKey);
  /** @param {MouseEvent} event */
  function onclick(event) {
    const selects = now().picking || event.shiftKey;
    if (selects || event.detail > 1) event.preventDefault();
    if (event.detail < 2) (selects ? check : opens.onclick || (() => {}))(event);
  }
  const attributes = {
    key: name,
    class: isChosen && "selected",
    style,
    "data-place": place,
    onkeydown: keys(list, place, name),
    onfocusin: () => focused.set(focused.get().set(list.name, place)),
    /** @param {{dataTransfer: DataTransfer}} event */
    ondragstart: ({ dataTransfer }) => dataTransfer.setData(DRAGGED, JSON.stringify(isChosen ? chosen() : [name])),
  };
  const picture = { href: opens.href, title: name, tabindex: tabStop(list, place), onclick };
  const label = `Select ${nameOf(name)}`;
  return h(
    "div.tile",
    attributes,
    h("a.picture", picture, framed(name, { box, boxes })),
    h("input.check", { type: "checkbox", checked: isChosen, "aria-label": label, tabindex: -1, onclick: check }),
    below,
  );
}
