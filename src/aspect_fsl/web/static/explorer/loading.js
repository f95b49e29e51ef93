// What the state needs from the server. A view asks for it whenever it is drawn, and gets what is there.
import { ask, failure, h, waiting } from "../dom.js";
import { progress } from "./collection.js";
import { redraw } from "./drawing.js";

/** @import {Content} from "../dom.js" */
/**
 * @template Value
 * @typedef {{value?: Value, error?: Error, busy: boolean, again: () => void}} Loaded
 */
/** @typedef {Loaded<any> & {key: string, subject: string, controller: AbortController}} Slot */
/** @typedef {{subject?: unknown, wait?: number}} Options */

const MOST_UNUSED = 60;
const UNAVAILABLE = 503;
/** @type {Map<string, Slot>} */
const slots = new Map();
/** @type {Set<string>} */
const used = new Set();

/** @param {number} milliseconds */
const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/**
 * As `ask`. It goes on asking while the server prepares a filter, or is busy.
 * @param {string} path
 * @param {object | undefined} body
 * @param {AbortSignal} [signal]
 */
export async function patiently(path, body, signal) {
  for (;;) {
    try {
      return await ask(path, { body, signal });
    } catch (error) {
      const { status, message } = Object(error);
      if (status !== UNAVAILABLE || !/being prepared|queue is full/.test(message)) throw error;
      await pause(200);
    }
  }
}

/**
 * The answer to what is `asked`, now or once it comes. An answer to an earlier question never lands.
 * @template Value
 * @param {string} name One for each place in the page.
 * @param {unknown} asked
 * @param {(signal: AbortSignal) => Promise<Value>} work
 * @param {Options} options While the `subject` is the same, the last value stays until the next comes.
 * @returns {Loaded<Value>}
 */
export function loaded(name, asked, work, { subject, wait = 0 } = {}) {
  used.add(name);
  const [old, key] = [slots.get(name), JSON.stringify([asked, progress.version])];
  if (old?.key === key) return old;
  old?.controller.abort();
  const again = () => {
    slot.key = "";
    redraw();
  };
  /** @type {Slot} */
  const slot = { key, subject: JSON.stringify([subject]), busy: true, controller: new AbortController(), again };
  if (old?.subject === slot.subject) slot.value = old.value;
  slots.delete(name);
  slots.set(name, slot);
  const { signal } = slot.controller;
  /** @param {Partial<Slot>} outcome */
  const land = (outcome) => {
    if (signal.aborted) return;
    Object.assign(slot, outcome, { busy: false });
    redraw();
  };
  (wait ? pause(wait).then(() => work(signal)) : work(signal)).then(
    (value) => land({ value }),
    // What the server refuses has no answer. If it only failed to give one, the last stays in sight.
    (error) => land({ error, ...(!isFailure(error) && { value: undefined }) }),
  );
  return slot;
}

/**
 * As `loaded`, for one route.
 * @type {(name: string, path: string, body?: object, options?: Options) => Loaded<any>}
 */
export const fetched = (name, path, body, options) =>
  loaded(name, [path, body], (signal) => patiently(path, body, signal), options);

/** After a drawing. What it did not ask for is no longer waited for, and is tried anew if it had failed. */
export function sweep() {
  for (const [name, slot] of slots) {
    if (used.has(name)) continue;
    if (slot.busy || slot.error) {
      slot.controller.abort();
      slot.key = "";
    }
    if (slots.size > used.size + MOST_UNUSED) slots.delete(name);
  }
  used.clear();
}

/** Whether the page that is being drawn waits for anything. */
export const isLoading = () => [...used].some((name) => slots.get(name)?.busy);

/** Of what the page that is being drawn asked for, the first failure of the server's own, with a way to mend all. */
export function trouble() {
  const failed = [...used].flatMap((name) => slots.get(name) ?? []).filter(({ error }) => isFailure(error));
  const onclick = () => failed.map((each) => each.again());
  return failed[0]?.error && [failure(failed[0].error), h("button", { onclick }, "Try again")];
}

/** @param {Error} [error] */
const isFailure = (error) => Boolean(error) && !(Object(error).status < 500);

/**
 * @template Value
 * @param {Loaded<Value>} answer
 * @param {string} text What is said until there is a value.
 * @param {(value: Value) => Content} show
 */
export function when({ value, error }, text, show) {
  if (value !== undefined) return show(value);
  return error ? failure(error) : waiting(text);
}
