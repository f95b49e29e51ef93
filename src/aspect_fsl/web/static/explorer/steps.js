// The one current state, and the steps that led to it. Handlers ask for it when they run.
import { ask } from "../dom.js";
import { refresh } from "./collection.js";
import { redraw } from "./drawing.js";
import { complain, tell } from "./notices.js";
import { address, parsed, same } from "./state.js";

/** @import {State} from "./state.js" */
/** @typedef {Partial<State> | ((state: State) => Partial<State>)} Change */
/** @typedef {{state: State, written?: {step: string, what: string}}} Step The state on its other side. */

const MOST_STEPS = 200;
const STORED = `steps ${location.pathname}`;
let state = parsed(location.hash);
/** @type {{done: Step[], undone: Step[]}} */
let steps = { done: [], undone: [] };
// Writes, and undoing, reach the server in the order in which they were asked for.
let queue = Promise.resolve();
let queued = 0;

export const now = () => state;
export const lastStep = () => steps.done.at(-1);
export const canRedo = () => steps.undone.length > 0;
export const isWriting = () => queued > 0;

/** @param {State} next */
function show(next) {
  state = next;
  if (address(state) !== (location.hash || "#")) history.pushState(null, "", address(state));
  redraw();
}

/** @type {(change: Change) => State} */
const changed = (change) => ({ ...state, ...(typeof change === "function" ? change(state) : change) });

/**
 * Take a step.
 * @param {Change} change
 * @param {Step["written"]} [written]
 */
export function step(change, written) {
  const next = changed(change);
  if (!written && same(next, state)) return;
  steps = { done: [...steps.done.slice(1 - MOST_STEPS), { state, written }], undone: [] };
  show(next);
}

/**
 * The attributes of a link that takes a step, or opens it in a new tab.
 * @param {Change} change
 * @param {() => void} [after]
 */
export const linkTo = (change, after) => ({
  href: address(changed(change)),
  /** @param {MouseEvent} event */
  onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    step(change);
    after?.();
  },
});

/**
 * @template Result
 * @param {() => Promise<Result>} job
 */
function inTurn(job) {
  queued++;
  redraw();
  const result = queue.then(job).finally(() => {
    queued--;
    redraw();
  });
  queue = result.then(
    () => {},
    () => {},
  );
  return result;
}

/**
 * A step that writes to the index. A refusal throws, and then nothing has changed.
 * @param {string} route
 * @param {object} body
 * @param {(answer: any) => {what: string, told: string, change?: Change}} outcome
 */
export const write = (route, body, outcome) =>
  inTurn(async () => {
    const answer = await ask(`explorer/${route}`, { body });
    const arrived = await refresh();
    const { what, told, change = {} } = outcome(answer);
    arrived();
    step(change, { step: answer.step, what });
    tell([told, ...(answer.warnings ?? [])].join(" "), lastStep());
  });

/**
 * Have the server take a write back, or do it again. Gives whether it did.
 * @type {(last: Step, undone: boolean) => Promise<boolean>}
 */
async function rewrite(last, undone) {
  try {
    await ask("explorer/steps", { body: { step: last.written?.step, undone } });
  } catch (error) {
    // It may work later, unless the server refused it.
    if (Object(error).status < 500) last.written = undefined;
    complain(error);
    return false;
  }
  (await refresh())();
  tell(`${undone ? "Undone" : "Done again"}: ${last.written?.what}.`);
  return true;
}

/** @param {boolean} undone */
async function turn(undone) {
  const before = steps;
  const [from, to] = undone ? [steps.done, steps.undone] : [steps.undone, steps.done];
  const last = from.at(-1);
  if (!last || (last.written && !(await rewrite(last, undone)))) return;
  if (steps === before) {
    to.push({ state, written: from.pop()?.written });
    show(last.state);
  }
  // The user has gone on meanwhile, so the page stays where they are.
  else if (undone) last.written = undefined;
  else step({}, last.written);
}

export const undo = () => inTurn(() => turn(true));
export const redo = () => inTurn(() => turn(false));

// Back and Forward change what is shown, and never what is saved.
addEventListener("popstate", () => step({ ...parsed(location.hash), selected: state.selected }));

addEventListener("beforeunload", (event) => isWriting() && event.preventDefault());
addEventListener("pagehide", () => {
  const kept = { done: steps.done.slice(-40), selected: state.selected, address: address(state) };
  sessionStorage.setItem(STORED, JSON.stringify(kept));
});

/** After a reload, Undo and the selection are as they were. */
export function resume() {
  const kept = JSON.parse(sessionStorage.getItem(STORED) ?? "null");
  const isReload = performance.getEntriesByType("navigation").some((each) => Reflect.get(each, "type") !== "navigate");
  if (!isReload || kept?.address !== address(state)) return;
  steps = { done: kept.done, undone: [] };
  state = { ...state, selected: kept.selected };
}
