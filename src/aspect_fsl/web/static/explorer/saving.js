// Keeping what gave the hits, under a name, and what has been kept.
import { counted, h } from "../dom.js";
import { afresh, canSearch, keptNow, OF_ONE_QUERY, request, savedSearch } from "./asking.js";
import { collection } from "./collection.js";
import { button, field, listed, section } from "./controls.js";
import { detail } from "./drawing.js";
import { complain, confirmed } from "./notices.js";
import { framed } from "./pictures.js";
import { at, lacking, same } from "./state.js";
import { linkTo, now, step, write } from "./steps.js";

/** @import {SavedSearch} from "./collection.js" */
/** @import {State} from "./state.js" */

const TAKEN = 409;
const withFilters = detail(true);
const underWay = new Set();

/**
 * Nothing is replaced or hidden unless the user agrees.
 * @param {string} name
 * @param {object} asked
 * @param {(state: State, saved: string) => Partial<State>} change
 * @returns {Promise<boolean>} Whether it is saved.
 */
export async function save(name, asked, change) {
  /** @param {boolean} replacing */
  const attempt = (replacing) =>
    write("save", { name, replacing, ...asked }, (answer) => ({
      what: `saving “${answer.name}”`,
      told: `Saved as “${answer.name}”. You find it in the overview.`,
      change: (state) => change(state, answer.name),
    })).then(() => true);
  if (underWay.has(name)) return false;
  underWay.add(name);
  try {
    return await attempt(false).catch(async (error) => {
      if (error.status !== TAKEN) throw error;
      return (await confirmed("That name is taken", error.message + relying(name), "Replace it")) && attempt(true);
    });
  } catch (error) {
    complain(`Not saved. ${Object(error).message}`);
    return false;
  } finally {
    underWay.delete(name);
  }
}

/**
 * A sentence on the saved searches that filter by an aspect or change it. They hold only its name.
 * @param {string} name
 */
function relying(name) {
  const others = Object.entries(collection.aspects).flatMap(([other, { search }]) => {
    const used = search ? [...search.filters, ...search.differ, ...Object.keys(search.change)] : [];
    return used.some((each) => each.toLowerCase() === name.toLowerCase()) ? `“${other}”` : [];
  });
  return others.length ? ` These saved searches rely on it, and may stop working: ${listed(others)}.` : "";
}

/** @param {string} name */
function saveSearch(name) {
  const asked = request(now());
  // The page stays as it is, to go on from. But a name that it uses may now stand for the whole search.
  return save(name, { ...asked, where: withFilters.get() ? asked.where : {} }, (state, saved) => {
    const isUsed = keptNow(state).some((each) => each.toLowerCase() === saved) && same(request(state), asked);
    return isUsed ? { ...OF_ONE_QUERY, aspect: { [saved]: 1 } } : {};
  });
}

/** @param {string} name */
async function forget(name) {
  const goes = at(collection.aspects, name)?.search
    ? "Only this search goes"
    : "What you taught it goes, your labels too";
  const text = `${goes}. Your pictures stay, and Undo brings it back.${relying(name)}`;
  if (!(await confirmed(`Delete “${name}”?`, text, "Delete"))) return;
  /** @param {State} state */
  function change({ aspect, where, change, differ, by, across, down, named }) {
    /** @param {string} each */
    const other = (each) => (each === name ? "" : each);
    const lists = { aspect: lacking(aspect, name), where: lacking(where, name), change: lacking(change, name) };
    return {
      ...lists,
      differ: differ.filter(other),
      by: other(by),
      across: other(across),
      down: other(down),
      named: other(named),
    };
  }
  await write("forget", { name }, () => ({ what: `deleting “${name}”`, told: `Deleted “${name}”.`, change })).catch(
    complain,
  );
}

/** @type {(name: string, label?: string) => HTMLElement | false} */
export const deleteButton = (name, label = "Delete") =>
  collection.writable &&
  at(collection.aspects, name)?.source === "saved" &&
  button(label, () => forget(name), {
    class: "quiet soft",
    key: `delete ${name}`,
    "aria-label": `Delete “${name}”`,
  });

/** @param {SavedSearch} search */
function contents({ box, text, aspects, examples, change, differ, marks, filters }) {
  const parts = [
    box && "a part",
    ...aspects,
    examples && counted(examples, "example"),
    text && `“${text}”`,
    ...Object.entries(change).map(([name, value]) => `${name} → ${value}`),
    ...differ.map((name) => `another ${name}`),
    marks && counted(marks, "mark"),
    filters.length && `a filter on ${listed(filters)}`,
  ];
  return parts.filter(Boolean).join(", ") || "overall likeness";
}

/** @param {State} state */
export function saving(state) {
  const used = keptNow(state).filter((name) => at(collection.aspects, name)?.source === "saved");
  /** @param {string} name */
  function told(name) {
    const search = at(collection.aspects, name)?.search;
    const limit = savedSearch(state) ? "" : " In a mix, only its aspect and what its marks show count.";
    const text = search ? `“${name}” holds ${contents(search)}.${limit}` : `“${name}” is yours.`;
    const leave = button("Stop using it", () => step((now) => ({ aspect: lacking(now.aspect, name) })), {
      class: "quiet soft",
    });
    return h("div", { key: name }, h("p.soft", {}, text), h("div.line.small", {}, leave, deleteButton(name)));
  }
  /** @param {{target: HTMLInputElement}} event */
  const onchange = ({ target }) => withFilters.set(target.checked);
  const filters = h(
    "label.soft",
    {},
    h("input", { type: "checkbox", checked: withFilters.get(), onchange }),
    " with the filters",
  );
  const disabled = !canSearch(state) || state.view !== "hits";
  const form = field("Name to save it under", "Save", saveSearch, {
    placeholder: disabled ? "first refine a row" : "a name for it",
    disabled,
  });
  const own = collection.writable && [form, Object.keys(state.where).length > 0 && filters];
  return (own || used.length > 0) && section("Keep this search", own, used.map(told));
}

export function savedSearches() {
  const cards = Object.entries(collection.aspects).flatMap(([name, { search }]) => {
    if (!search) return [];
    const { query, box, stands_alone } = search;
    const opens =
      (query || stands_alone) && linkTo(...afresh({ view: "hits", query, way: "aspect", aspect: { [name]: 1 } }));
    const title = opens ? h("a", opens, name) : h("span", {}, name);
    const hint = !opens && ". Its picture is not in the folder: open that again, and it has a row.";
    const picture = query && h("a.picture", { ...opens, tabindex: -1, "aria-hidden": "true" }, framed(query, { box }));
    const text = h("div", {}, h("strong", {}, title), h("p.soft", {}, contents(search), hint));
    return h("div.card.saved", { key: name }, picture, text, deleteButton(name));
  });
  return cards.length > 0 && section("Your saved searches", h("div.line", {}, cards));
}
