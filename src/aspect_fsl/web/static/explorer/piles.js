// The collection by the values of an aspect. Moving pictures labels them.
import { counted, h } from "../dom.js";
import { namesOf } from "./browse.js";
import { collection } from "./collection.js";
import { asOptions, atCommas, button, empty, field, menu, warned } from "./controls.js";
import { detail } from "./drawing.js";
import { clearFilters } from "./filters.js";
import { label, NO_VALUE, openMoving, sortable } from "./labelling.js";
import { fetched, when } from "./loading.js";
import { complain } from "./notices.js";
import { deleteButton, save } from "./saving.js";
import { download } from "./selection.js";
import { at, joined, same } from "./state.js";
import { now, step } from "./steps.js";
import { DRAGGED, listOf, MOST_SELECTED, selectAll, tile } from "./tiles.js";
import { dropping } from "./uploads.js";

/** @import {State} from "./state.js" */
/** @typedef {{file_name: string, value: string, confidence: number, given: boolean, instead: string}} Sorted */
/** @typedef {{value: string, count: number, pictures: Sorted[]}} Pile */

const PAGE = 24;
const NONE = "None applies";
const longer = detail({ subject: "", most: /** @type {Record<string, number>} */ ({}) });
// Piles keep their places, though their sizes change.
let order = { subject: "", values: /** @type {string[]} */ ([]) };

/** @param {State} state */
const aspectOf = ({ by }) => by || (sortable().find((name) => at(collection.aspects, name)?.sorts !== false) ?? "");
/** @param {State} state */
const asked = (state) => ({ by: state.typed.length ? state.typed : aspectOf(state), where: state.where });

/** @param {State} state */
function sorted(state) {
  const subject = JSON.stringify(asked(state));
  const most = longer.get().subject === subject ? longer.get().most : {};
  return { subject, most, found: fetched("piles", "explorer/sorted", { ...asked(state), longer: most }, { subject }) };
}

/** @type {(name: string, pictures: Sorted[], more?: HTMLElement | false) => HTMLElement} */
function strip(name, pictures, more) {
  const list = listOf(name, namesOf(pictures));
  const tiles = pictures.map(({ file_name, value, confidence, given, instead }, place) => {
    const sure = value ? `${Math.round(100 * confidence)}% sure` : NONE;
    const caption = instead ? `Perhaps ${instead}?` : given ? `Labelled ${value || NO_VALUE}` : sure;
    return tile(list, place, file_name, {}, h("p.caption", {}, caption));
  });
  return h("div.strip", {}, tiles, more);
}

/** @type {(state: State, pile: Pile) => HTMLElement} */
function pile(state, { value, count, pictures }) {
  const [title, { subject, most }] = [value || NONE, sorted(state)];
  const show = () => longer.set({ subject, most: { ...most, [value]: Math.min(MOST_SELECTED, 3 * pictures.length) } });
  const more =
    count > pictures.length && pictures.length < MOST_SELECTED && pictures.length >= PAGE && button("Show more", show);
  const takes = collection.writable && !state.typed.length;
  const drops =
    takes && dropping(DRAGGED, (data) => label(aspectOf(now()), JSON.parse(data.getData(DRAGGED)), value || NO_VALUE));
  const all = button(`Select these ${pictures.length}`, () => selectAll(listOf(title, namesOf(pictures))), {
    key: "all",
    class: "quiet soft",
    disabled: !count,
  });
  const top = h("div.line", {}, h("h2", {}, title), h("span.soft", {}, counted(count, "picture")), all);
  return h(
    "section.stack.close.card",
    { key: value, "aria-label": title, ...drops },
    top,
    strip(`pile ${value}`, pictures, more),
  );
}

/** @param {string} text */
function type(text) {
  const typed = atCommas(text);
  if (typed.length < 2) return complain("Name at least two piles, with commas between.");
  step({ typed });
}

/** @param {string} name */
function keep(name) {
  const values = now().typed;
  return save(name, { values }, (state, by) => (same(state.typed, values) ? { typed: [], by } : {}));
}

/**
 * In place of the selection's "Label".
 * @param {State} state
 */
export function moveButton(state) {
  const values = sorted(state).found.value?.values ?? [];
  return !state.typed.length && button("Move to…", () => openMoving(aspectOf(now()), values), { class: "primary" });
}

/** @param {State} state */
function controls(state) {
  const aspect = state.typed.length ? "" : aspectOf(state);
  const options = asOptions([...sortable(), aspect]);
  if (!aspect) options.unshift(["", "the piles you typed"]);
  const own = field("Your own piles", "Sort", type, {
    placeholder: "or type: round, pointed",
    value: state.typed.join(", "),
  });
  const table = () => download("explorer/table", asked(now()), "piles.csv").catch(complain);
  const by = menu("Sort by", options, aspect, (by) => step({ by, typed: [] }));
  const left = h("div.line", {}, h("h1", {}, "Piles by"), by, deleteButton(aspect), collection.words && own);
  return h("div.line.spread", {}, left, button("Download as a table", table));
}

/** @param {State} state */
export function piles(state) {
  if (!state.typed.length && !aspectOf(state)) {
    return empty(
      "This model knows no values in words. Select some pictures and label them, or start with the default model.",
    );
  }
  const { subject, found } = sorted(state);
  const content = when(
    found,
    "Sorting…",
    (/** @type {{piles: Pile[], values: string[], labelled: Sorted[], warnings?: string[]}} */ answer) => {
      const values = answer.piles.map((each) => each.value);
      order = { subject, values: joined(order.subject === subject ? order.values : [], values, state.typed) };
      // A pile that was emptied stays, to move pictures back to, unless its value is gone.
      const every = order.values
        .filter((value) => values.includes(value) || answer.values.includes(value))
        .map((value) => answer.piles[values.indexOf(value)] ?? { value, count: 0, pictures: [] });
      const labelled = h(
        "section.stack",
        { "aria-label": "Labelled" },
        h("h2", {}, "Labelled so far"),
        strip("labelled", answer.labelled),
      );
      if (!values.length) return empty(h("p", {}, "No picture passes these filters."), clearFilters());
      return [warned(answer.warnings), every.map((each) => pile(state, each)), answer.labelled.length > 0 && labelled];
    },
  );
  const advice = state.typed.length
    ? h(
        "div.line",
        {},
        h("p.soft", {}, "These piles are not saved. Name them to keep and correct them."),
        field("Name for these piles", "Save", keep),
      )
    : h(
        "p.soft",
        {},
        "Drag pictures to their right pile, or tick some and choose “Move to”. The rest learn from them.",
      );
  return h(
    "div.stack",
    {},
    controls(state),
    h("div.line", {}, h("p.soft", {}, "The least sure come first."), collection.writable && advice),
    h("div.stack", { key: subject, "aria-busy": found.busy && "true" }, content),
  );
}
