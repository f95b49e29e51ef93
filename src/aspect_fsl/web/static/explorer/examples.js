// Showing what counts: by examples, which may be sorted into groups.
import { counted, h } from "../dom.js";
import { keeping, keptNow, request, shown, teaching, wayOf } from "./asking.js";
import { namesOf } from "./browse.js";
import { button, listed, menu, section } from "./controls.js";
import { fetched } from "./loading.js";
import { image, keyOf, nameOf, removable } from "./pictures.js";
import { holds, joined, without } from "./state.js";
import { step } from "./steps.js";
import { DRAGGED } from "./tiles.js";
import { dropping, takingFiles } from "./uploads.js";

/** @import {Picture, State} from "./state.js" */

// In place of a group's number.
const [LOOSE, NOWHERE] = [-1, -2];
const MOST_READINGS = 3;

/**
 * The examples with these pictures in one place, and in no other. A group that is left empty goes.
 * @type {(pictures: Picture[], target: number) => (state: State) => Pick<State, "examples" | "groups">}
 */
const placing = (pictures, target) => (state) => {
  /** @type {(own: Picture[], number: number) => Picture[]} */
  const placed = (own, number) => (number === target ? joined(own, pictures) : without(own, ...pictures));
  const groups = [...state.groups, []].map(placed).filter((each) => each.length);
  return { examples: placed(state.examples, LOOSE), groups };
};

/** @type {(pictures: Picture[], target: number) => void} */
const place = (pictures, target) => step(teaching("examples", placing(pictures, target)));
/** @param {number} target */
const pick = (target) => step({ view: "browse", picking: `${target}`, find: "" });

/** @param {number} target */
function takingDrops(target) {
  const every = [
    takingFiles((pictures) => place(pictures, target)),
    dropping(DRAGGED, (data) => place(JSON.parse(data.getData(DRAGGED)), target)),
  ];
  /** @param {any} event */
  function handle(event) {
    for (const each of every) each.ondrop(event);
  }
  return { ondragover: handle, ondragleave: handle, ondrop: handle };
}

/** @type {(state: State, pictures: Picture[], number: number) => HTMLElement} */
function tray(state, pictures, number) {
  /** @type {[number, string][]} */
  const targets = [[LOOSE, "No group"], ...state.groups.map(groupOption), [state.groups.length, "New group"]];
  /** @param {Picture} each */
  function example(each) {
    const group = menu(`Group of ${nameOf(each)}`, targets, number, (target) => place([each], target));
    /** @param {{dataTransfer: DataTransfer}} event */
    const ondragstart = ({ dataTransfer }) => dataTransfer.setData(DRAGGED, JSON.stringify([each]));
    return h(
      "div",
      { key: keyOf(each), draggable: "true", ondragstart },
      removable(each, () => place([each], NOWHERE), group),
    );
  }
  return h("div.minis", {}, pictures.map(example));
}

/** @type {(pictures: unknown, number: number) => [number, string]} */
const groupOption = (_, number) => [number, `Group ${number + 1}`];

/**
 * Which of the pictures do not count yet.
 * @param {State} state
 */
export function advice(state) {
  const asked = shown(state);
  const used = asked?.groups?.flat() ?? asked?.examples ?? [];
  const idle = [...state.examples, ...state.groups.flat()].filter((each) => !holds(used, each)).length;
  if (!idle) return null;
  /** @type {(text: string, label: string, target: number) => HTMLElement} */
  const next = (text, label, target) =>
    h(
      "div.line.small",
      {},
      h("p.warning", {}, text),
      button(label, () => pick(target)),
    );
  if (asked?.groups)
    return h("p.warning", {}, `${counted(idle, "picture")} outside a group of two or more will not count.`);
  if (!state.groups.length) return next("One example shows no difference.", "Pick another", LOOSE);
  const small = state.groups.findIndex((each) => each.length < 2);
  const text = "It takes two groups of two or more. Until then, one picture of each group counts.";
  return small < 0
    ? next(text, "Pick the next group", state.groups.length)
    : next(text, `Add to group ${small + 1}`, small);
}

/** @param {State} state */
export function examples(state) {
  const groups = state.groups.map((pictures, number) => {
    const [, title] = groupOption(pictures, number);
    const add = button("Pick more", () => pick(number), { "aria-label": `Pick more for ${title}` });
    const top = h("div.line.spread.small", {}, title, add);
    return h(
      "div.group",
      { role: "group", "aria-label": title, ...takingDrops(number) },
      top,
      tray(state, pictures, number),
    );
  });
  const has = state.examples.length + groups.length > 0;
  const isIdle = shown(state) && wayOf(state) !== "examples";
  const buttons = h(
    "div.line.small",
    {},
    button("Pick examples", () => pick(LOOSE)),
    button("Pick a group", () => pick(state.groups.length), takingDrops(state.groups.length)),
    has && button("Clear examples", () => step({ examples: [], groups: [] })),
    isIdle && button("Use these examples", () => step(teaching("examples"))),
  );
  return section(
    "Show it with examples",
    h(
      "div.stack.close",
      { class: isIdle && "idle", ...takingDrops(LOOSE) },
      h(
        "p.soft",
        {},
        "To teach colour, pick a red, a blue and a green picture. Better still, pick a group of red ones and a group of blue ones.",
      ),
      tray(state, state.examples, LOOSE),
      groups,
      buttons,
    ),
  );
}

/** @param {State} state */
export function pickingHeading({ picking }) {
  const [title, hint] =
    Number(picking) === LOOSE
      ? ["Pick pictures that differ in the way you mean", "To teach colour, pick a few colours. Keep the rest alike."]
      : [`Pick pictures for group ${Number(picking) + 1}`, "They are alike in the way you mean. Let all else differ."];
  return h("div.line", {}, h("h1", {}, title), h("p.soft", {}, hint, " Filters and the word box help to find them."));
}

/** @param {State} state */
export function pickingBar({ picks }) {
  const left = { view: "hits", picking: "", picks: [], find: "" };
  /** @param {State} state */
  const done = (state) => ({ ...placing(state.picks, Number(state.picking))(state), way: "examples", ...left });
  return [
    h("strong", { role: "status" }, `${picks.length} picked`),
    button("Done", () => step(done), { class: "primary", disabled: !picks.length }),
    button("Cancel", () => step(left)),
  ];
}

/**
 * Where the examples could mean several things, each with its first hits.
 * @type {(state: State, readings: string[]) => HTMLElement | null}
 */
export function offers(state, readings) {
  const names = readings.slice(0, MOST_READINGS);
  const [way, [chosen, ...others]] = [wayOf(state), keptNow(state)];
  if (names.length < 2 || !(way === "examples" || (names.includes(chosen) && !others.length))) return null;
  /** @param {string} name */
  function offer(name) {
    const asked = { ...request({ ...state, ...keeping({ [name]: 1 })(state) }), exclude_query: true, top_k: 3 };
    const hits = fetched(`reading ${name}`, "search", asked, { subject: state.query }).value?.hits ?? [];
    const onclick = () => step(keeping({ [name]: 1 }));
    const pictures = namesOf(hits).map((each) => image(each));
    const attributes = { key: name, onclick, "aria-label": name, "aria-pressed": `${name === chosen}` };
    return h("button.offer", attributes, h("span.three", {}, pictures), name);
  }
  const question = `Your examples could mean ${listed(names, "disjunction")}. Which is it?`;
  return h("div.line.offers", { role: "group", "aria-label": "Readings" }, h("p", {}, question), names.map(offer));
}
