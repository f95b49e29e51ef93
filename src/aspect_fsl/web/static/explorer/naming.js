// Saying in words what counts: by a name, by values, or by a mix of names.
import { failure, h } from "../dom.js";
import { keeping, keptNow, teaching, wayOf } from "./asking.js";
import { collection } from "./collection.js";
import { asOptions, atCommas, button, field, menu, section, token, warned } from "./controls.js";
import { detail } from "./drawing.js";
import { fetched, patiently } from "./loading.js";
import { at, joined, without } from "./state.js";
import { now, step } from "./steps.js";

/** @import {State} from "./state.js" */

const lookup = detail(/** @type {{text?: string, error?: Error, warnings?: string[]}} */ ({}));

/** @param {string} text */
async function take(text) {
  const values = atCommas(text);
  const asked = { text };
  lookup.set(values.length > 1 ? {} : asked);
  if (values.length > 1) {
    step(teaching("values", () => ({ values, named: "" })));
    return true;
  }
  const found = await patiently("explorer/named", { name: text }).catch((error) => ({ error }));
  if (lookup.get() !== asked) return false;
  lookup.set({ error: found.error, warnings: found.warnings });
  if (found.error) return false;
  // The user may have gone to another view meanwhile.
  const view = now().view === "alike" ? "hits" : now().view;
  step((state) => ({ ...keeping({ [found.name]: 1 })(state), named: found.name, view }));
  return true;
}

/**
 * The values that a name found, or that were typed. Editing those of a name makes them typed ones.
 * @param {State} state
 */
function editor(state) {
  const byName = keptNow(state).length === 1 && keptNow(state)[0] === state.named;
  const found = byName && fetched("named", "explorer/named", { name: state.named }, { subject: state.named });
  /** @type {string[]} */
  const values = found ? (found.value?.values ?? []) : state.values;
  if (found && found.value?.values.length === 0) return h("p.soft", {}, `No values of ${state.named} were found here.`);
  if (!values.length) return null;
  /** @param {(values: string[]) => string[]} change */
  const edit = (change) => step(teaching("values", (now) => ({ values: change(byName ? values : now.values) })));
  const tokens = values.map((value) => token(value, () => edit((all) => without(all, value))));
  /** @param {string} text */
  function add(text) {
    edit((all) => joined(all, atCommas(text)));
    return true;
  }
  const isIdle = !byName && values.length > 1 && wayOf(state) !== "values";
  return h(
    "div.stack.close",
    { role: "group", "aria-label": "Values", class: isIdle && "idle" },
    h("p.soft", {}, byName ? `The values of ${state.named} that were found:` : "Your values:"),
    h("div.chips", {}, tokens),
    collection.words && field("Add a value", "Add", add, { placeholder: "another value" }),
    values.length < 2 && !byName && h("p.warning", {}, "It takes at least two values."),
    isIdle && button("Use these values", () => step(teaching("values"))),
  );
}

/** @param {State} state */
export function naming(state) {
  const { text, error, warnings } = lookup.get();
  const placeholder = collection.words ? "material, or: matte, glossy" : "an aspect or a column";
  return section(
    "Say it in words",
    field("A name, or values with commas between", "Use", take, { placeholder, "aria-busy": text && "true" }),
    error && failure(error),
    keptNow(state).includes(state.named) && warned(warnings),
    editor(state),
  );
}

/** @param {State} state */
export function mixing(state) {
  /** @type {(name: string, weight: number) => void} */
  const set = (name, weight) => step((now) => keeping({ ...now.aspect, [name]: weight })(now));
  const shown = joined(collection.dividing, Object.keys(state.aspect));
  const others = without(Object.keys(collection.aspects), ...shown).sort();
  /** @param {string} name */
  function slider(name) {
    /** @param {{target: HTMLInputElement}} event */
    const onchange = ({ target }) => set(name, target.valueAsNumber);
    const input = h("input", {
      type: "range",
      min: 0,
      max: 1,
      step: 0.1,
      value: at(state.aspect, name) ?? 0,
      onchange,
    });
    return h("label.slider", { key: name }, name, input);
  }
  const isIdle = Object.values(state.aspect).some(Boolean) && wayOf(state) !== "aspect";
  const more = menu("Add an aspect", [["", "Add an aspect…"], ...asOptions(others)], "", (name) => set(name, 1));
  return (
    shown.length + others.length > 0 &&
    h(
      "details",
      { key: "mix" },
      h("summary", {}, "Mix aspects"),
      h(
        "div.stack.close",
        { class: isIdle && "idle" },
        shown.map(slider),
        others.length > 0 && more,
        isIdle && button("Use this mix", () => step((now) => keeping(now.aspect)(now))),
      ),
    )
  );
}
