// Small parts that several views are made of.
import { h } from "../dom.js";
import { redraw } from "./drawing.js";
import { joined } from "./state.js";

/** @import {Attributes, Children} from "../dom.js" */

export const NO_VALUE = "no value";

/** @param {Children} content */
export const empty = (...content) => h("div.stack.empty", {}, content);
/**
 * Without the advice to give an argument for which the page has no control.
 * @param {string[]} [warnings]
 */
export const warned = (warnings = []) =>
  warnings.map((text) => h("p.warning", {}, text.replace(/; [^;]* applies_to\.$/, ".")));
/** @type {(words: string[], type?: "conjunction" | "disjunction") => string} */
export const listed = (words, type = "conjunction") => new Intl.ListFormat("en-GB", { type }).format(words);
/** @param {string} text */
export const capital = (text) => text.replace(/^./u, (letter) => letter.toUpperCase());
/** @param {string} text */
export const atCommas = (text) => joined(text.split(/[,，、]/).map((each) => each.trim())).filter(Boolean);

/**
 * The second click of a double click would fall on whatever the first one brought.
 * @param {() => unknown} action
 */
export const once = (action) => (/** @type {MouseEvent} */ event) => event.detail < 2 && action();

/** @type {(label: string, action: () => unknown, attributes?: Attributes) => HTMLElement} */
export const button = (label, action, attributes = {}) =>
  h("button", { type: "button", key: label, onclick: once(action), ...attributes }, label);

/** @type {(title: string, ...content: Children) => HTMLElement} */
export const section = (title, ...content) =>
  h("section.stack", { key: title, "aria-label": title }, h("h2", {}, title), content);

// By label, what was typed and not yet used. It outlasts a visit to another view.
const drafts = new Map();

/**
 * A box for text, with its button. `submit` may say that the box is to be emptied.
 * @param {string} label
 * @param {string} action
 * @param {(text: string) => boolean | void | Promise<boolean | void>} submit
 * @param {Attributes} attributes
 */
export function field(label, action, submit, attributes = {}) {
  /** @param {SubmitEvent & {target: HTMLFormElement}} event */
  async function onsubmit(event) {
    event.preventDefault();
    const input = event.target.text;
    const typed = input.value;
    if (!(typed.trim() && (await submit(typed.trim())) && input.value === typed)) return;
    input.value = "";
    drafts.delete(label);
    redraw();
  }
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({ target }) => drafts.set(label, target.value);
  const own = { name: "text", "aria-label": label, required: true, autocomplete: "off", value: drafts.get(label) };
  const input = h("input", { ...own, oninput, ...attributes });
  return h("form.field", { key: label, onsubmit }, input, h("button", { disabled: attributes.disabled }, action));
}

/**
 * @template Value
 * @param {string} label
 * @param {[Value, string][]} options
 * @param {Value} chosen
 * @param {(value: Value) => void} choose
 */
export function menu(label, options, chosen, choose) {
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({ target }) => choose(options[target.selectedIndex][0]);
  const items = options.map(([value, text]) => h("option", { selected: value === chosen }, text));
  return h("select", { key: label, "aria-label": label, onchange }, items);
}

/** @type {(names: string[]) => [string, string][]} */
export const asOptions = (names) => joined(names.filter(Boolean)).map((name) => [name, name]);

/** @type {(text: string, remove: () => void) => HTMLElement} */
export const token = (text, remove) =>
  h("span.token", { key: text }, h("span", {}, text), button("×", remove, { "aria-label": `Remove ${text}` }));
