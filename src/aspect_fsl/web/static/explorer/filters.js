// The filters that are set, and the controls for all of them.
import { h } from "../dom.js";
import { collection } from "./collection.js";
import { button, menu, NO_VALUE, token } from "./controls.js";
import { detail } from "./drawing.js";
import { at, joined, lacking } from "./state.js";
import { step } from "./steps.js";

/** @import {Condition, State} from "./state.js" */

const isOpen = detail(false);

/** @type {(column: string, wanted: (before?: Condition) => Condition | undefined) => void} */
const set = (column, wanted) =>
  step(({ where }) => {
    const next = wanted(at(where, column));
    return { where: next === undefined ? lacking(where, column) : { ...where, [column]: next } };
  });

/** @param {Condition} wanted */
function inWords(wanted) {
  if (wanted === null || typeof wanted !== "object" || Array.isArray(wanted)) return `${wanted ?? NO_VALUE}`;
  return [wanted.min !== undefined && `from ${wanted.min}`, wanted.max !== undefined && `to ${wanted.max}`]
    .filter(Boolean)
    .join(" ");
}

/** @type {(filter: typeof collection.filters[0], wanted?: Condition) => HTMLElement} */
function control({ column, values, ...ends }, wanted) {
  if (values) {
    const every = joined(/** @type {Condition[]} */ (values), wanted === undefined ? [] : [wanted]);
    /** @type {[Condition | undefined, string][]} */
    const options = every.map((each) => [each, inWords(each)]);
    return menu(column, [[undefined, `${column}: any`], ...options], wanted, (value) => set(column, () => value));
  }
  /** @param {"min" | "max"} end */
  function input(end) {
    /** @param {{target: HTMLInputElement}} event */
    const onchange = ({ target }) =>
      set(column, (before) => {
        const range = { ...Object(before), [end]: target.value === "" ? undefined : target.valueAsNumber };
        return (range.min ?? range.max) === undefined ? undefined : range;
      });
    const label = `${column} ${end === "min" ? "from" : "to"}`;
    const value = Object(wanted)[end];
    return h("input", { type: "number", step: "any", "aria-label": label, placeholder: ends[end], value, onchange });
  }
  return h("span.line.soft", { key: column }, column, input("min"), "to", input("max"));
}

export const clearFilters = () => button("Clear filters", () => step({ where: {} }));

/** @param {State} state */
export function filters({ where }) {
  const chosen = Object.entries(where);
  if (!collection.filters.length && !chosen.length) return null;
  const opener = button("Filters", () => isOpen.set(!isOpen.get()), { "aria-expanded": `${isOpen.get()}` });
  const tokens = chosen.map(([name, wanted]) => token(`${name}: ${inWords(wanted)}`, () => set(name, () => undefined)));
  return [
    h("div.line.set", {}, opener, tokens, chosen.length > 0 && clearFilters()),
    isOpen.get() &&
      h(
        "div.line",
        {},
        collection.filters.map((each) => control(each, at(where, each.column))),
      ),
  ];
}
