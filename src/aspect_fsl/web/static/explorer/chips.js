// The query's values. Each can be kept, or changed: this, but blue.
import { failure, h } from "../dom.js";
import { isParticular, keeping, keptNow, savedSearch } from "./asking.js";
import { collection } from "./collection.js";
import { button, field, NO_VALUE } from "./controls.js";
import { fetched } from "./loading.js";
import { closeDialog, openDialog } from "./notices.js";
import { boxOf } from "./query.js";
import { at, joined, lacking, without } from "./state.js";
import { now, step } from "./steps.js";

/** @import {State} from "./state.js" */
/** @typedef {{aspect: string, value: string | null, values: string[]}} Has */

/**
 * The state with the aspect neither kept nor changed.
 * @type {(state: State, name: string) => State}
 */
const freed = (state, name) => ({
  ...state,
  view: "hits",
  aspect: lacking(state.aspect, name),
  change: lacking(state.change, name),
  differ: without(state.differ, name),
});

/** @param {Has} has */
function choices({ aspect: name, value, values }) {
  /** @param {(state: State) => Partial<State>} change */
  function choose(change) {
    closeDialog();
    step((state) => ({ ...freed(state, name), ...change(freed(state, name)) }));
  }
  /** @param {string} to */
  function changeTo(to) {
    choose((state) => ({ change: { ...state.change, [name]: to } }));
    return true;
  }
  /** @param {State} state */
  const keep = (state) => keeping({ ...(keptNow(state).length ? state.aspect : {}), [name]: 1 })(state);
  const pressed = (/** @type {boolean} */ is) => ({ "aria-pressed": `${is}` });
  const { change, differ } = now();
  // Mixed with another aspect, a saved search would lose its part and its changes.
  const isFixed = isParticular(savedSearch(now()));
  return [
    h(
      "div.line",
      {},
      button(value ? `Keep ${value}` : "Keep it", () => choose(keep), {
        ...pressed(keptNow(now()).includes(name)),
        autofocus: true,
        disabled: isFixed,
      }),
      button(
        value ? `Anything but ${value}` : "Any other",
        () => choose((state) => ({ differ: [...state.differ, name] })),
        pressed(differ.includes(name)),
      ),
      button("Never mind it", () => choose(() => ({})), {
        disabled: isFixed && !at(change, name) && !differ.includes(name),
      }),
    ),
    isFixed && h("p.soft", {}, "Your saved search decides what stays. You can change a value, or stop using it."),
    h("p.soft", {}, "Or change it. This, but:"),
    h(
      "div.line.small",
      {},
      without(values, value ?? "").map((each) =>
        button(each, () => changeTo(each), pressed(at(change, name) === each)),
      ),
    ),
    collection.words && field("Another word", "Change", changeTo, { placeholder: "another word" }),
  ];
}

/** @type {(state: State, has: Has) => HTMLElement} */
function chip(state, has) {
  const { aspect, value } = has;
  const saved = savedSearch(state);
  const differs = state.differ.includes(aspect) || (saved?.differ.includes(aspect) && !at(state.change, aspect));
  const to = differs ? "any other" : (at(state.change, aspect) ?? at(saved?.change ?? {}, aspect));
  const isKept = keptNow(state).includes(aspect);
  const onclick = () => openDialog(`${aspect}: ${value ?? NO_VALUE}`, () => choices(has));
  return h(
    "button.chip",
    { key: aspect, class: to ? "changed" : isKept && "kept", "aria-haspopup": "dialog", onclick },
    h("span.soft", {}, aspect),
    " ",
    to ? [value && h("s", {}, value), ` → ${to}`] : [value ?? NO_VALUE, isKept && " ✓"],
  );
}

/** @param {State} state */
export function chips(state) {
  const saved = savedSearch(state);
  const box = boxOf(state);
  const more = joined(keptNow(state), Object.keys({ ...state.change, ...saved?.change }), state.differ).sort();
  const { value, error } = fetched(
    "values",
    "explorer/values",
    { query: state.query, box, more },
    { subject: state.query },
  );
  /** @type {Has[]} */
  const known = value?.has ?? [];
  // What is set can be unset, even if its values cannot be read.
  const unread = without(joined(Object.keys(state.change), state.differ), ...known.map((each) => each.aspect));
  const every = [...known, ...unread.map((aspect) => ({ aspect, value: null, values: [] }))];
  const hint = value?.has.length === 0 ? "No value of it is known." : "Click a value to keep or change it.";
  return h(
    "div.stack.close",
    { key: "chips", role: "group", "aria-label": "Its values" },
    error ? failure(error) : h("p.soft", {}, hint),
    h(
      "div.chips",
      {},
      every.map((each) => chip(state, each)),
    ),
  );
}
