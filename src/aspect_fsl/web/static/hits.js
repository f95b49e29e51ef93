// A full page of hits, beside the ways to say what should count.
import { canUndo, change, link, linkTo, without } from "./address.js";
import { ask, counted, failure, h, waiting } from "./dom.js";
import { empty, field, inPath, later, nameOf, removable, takesFiles, tile, toast } from "./parts.js";

const PAGE = 48;
const NO_ASPECT = { aspect: {}, values: [], examples: [] };
// It outlives a change, so that the old hits stay in sight until the new ones come.
const results = h("section.stack", { "aria-label": "Hits" });
let shownFor;

const listed = (words, last) => new Intl.ListFormat("en-GB", { type: last }).format(words);
const weighted = (aspect) => Object.entries(aspect).filter(([, weight]) => weight > 0);
const section = (title, hint, ...content) => h("section.stack", {}, h("h2", {}, title), hint && h("p.soft", {}, hint), content);

function request({ query, text, aspect, values, examples, like, dislike, where, most }) {
  const names = weighted(aspect);
  const told = { examples: examples.length > 1 ? examples : null, values: values.length ? values : null };
  told.aspect = names.length > 1 ? Object.fromEntries(names) : (names[0]?.[0] ?? null);
  const top_k = Math.min(1000, (most || PAGE) + 1);
  return { query, text: text || null, like, dislike, where, top_k, ...(query || like.length || !text ? told : {}) };
}

async function readings({ query, examples, aspect, values, like, dislike }, signal) {
  if (aspect || values || !(examples || like.length + dislike.length)) return [];
  return (await ask("readings", { body: { query, examples, like, dislike }, signal })).readings;
}

function heading(state, asked, read) {
  const parts = [];
  if (asked.examples) parts.push(`alike in ${read ?? "something I have no word for"}, read from your examples`);
  else if (asked.values) parts.push(`alike in being ${listed(asked.values, "disjunction")}`);
  else if (asked.aspect) parts.push(`alike in ${listed(weighted(state.aspect).map(([name]) => name), "conjunction")}`);
  else if (read) parts.push(`alike in ${read}`);
  else if (state.query) parts.push("alike overall");
  if (state.text) parts.push(`“${state.text}”`);
  const marks = state.like.length + state.dislike.length;
  if (marks) parts.push(`refined by ${counted(marks, "mark")}`);
  return parts.join(", ").replace(/^./, (letter) => letter.toUpperCase());
}

function hit(state, name) {
  const mark = (kind, label) =>
    h(`button.${kind}`, { "aria-label": `${label} like ${nameOf(name)}`, onclick: () => change({ [kind]: [...state[kind], name] }) }, label);
  const href = link({ ...state, query: name, text: "", like: [], dislike: [], most: 0 });
  return tile(name, state.query ? href : linkTo({ view: "alike", query: name }), h("div.actions", {}, mark("like", "More"), mark("dislike", "Less")));
}

async function found(state, signal) {
  const asked = request(state);
  if (!(asked.query || asked.text || asked.like.length || asked.aspect)) return empty("Choose a picture under Browse, or type some words above.");
  const [answer, [read, ...others]] = await Promise.all([ask("search", { body: asked, signal }), readings(asked, signal)]);
  const named = read === "look" ? null : read;
  const choose = (name) => h("button", { onclick: () => change({ ...NO_ASPECT, aspect: { [name]: 1 } }) }, name);
  const names = answer.hits.map((each) => each.file_name).filter((name) => name !== state.query).slice(0, asked.top_k - 1);
  const more = answer.hits.length === asked.top_k && asked.top_k < 1000;
  return [
    h("h1", { "aria-live": "polite" }, heading(state, asked, named)),
    asked.examples && others.length > 0 && h("div.line", {}, h("span.soft", {}, "Your examples also fit"), others.map(choose)),
    (answer.warnings ?? []).map((text) => h("p.error", {}, text)),
    state.examples.length === 1 && h("p.error", {}, "One example shows no difference. Pick another."),
    names.length ? h("div.grid", {}, names.map((name) => hit(state, name))) : empty("No picture is left. Clear a filter or a mark."),
    more && h("button", { onclick: () => change({ most: names.length + PAGE }) }, "Show more"),
  ];
}

function sliders(state, collection, refresh) {
  const set = (name, weight) => change({ ...NO_ASPECT, aspect: { ...state.aspect, [name]: weight } });
  const shown = [...new Set([...collection.dividing, ...Object.keys(state.aspect)])];
  const others = Object.keys(collection.aspects).filter((name) => !shown.includes(name));
  const slider = (name) => {
    const value = Object.hasOwn(state.aspect, name) ? state.aspect[name] : 0;
    const onchange = ({ target }) => set(name, Number(target.value));
    return h("label.slider", {}, name, h("input", { type: "range", min: 0, max: 1, step: 0.1, value, "data-focus": `mix ${name}`, onchange }));
  };
  const onchange = ({ target }) => set(others[target.selectedIndex - 1], 1);
  const more = h("select", { "aria-label": "Add an aspect", onchange }, h("option", {}, "Add an aspect…"), others.map((name) => h("option", {}, name)));
  const forget = (name) => async () => {
    if (!confirm(`Delete the saved aspect “${name}”, with any labels that it has?`)) return;
    await ask(`aspects/${inPath(name)}`, { method: "DELETE" }).then(refresh, (error) => toast(failure(error), 15));
    change(NO_ASPECT);
  };
  const saved = weighted(state.aspect).map(([name]) => name).filter((name) => collection.writable && collection.aspects[name]?.source === "saved");
  const buttons = saved.map((name) => h("button", { onclick: forget(name) }, `Delete “${name}”`));
  return shown.length + others.length > 0 && section("Mix aspects", null, shown.map(slider), others.length > 0 && more, buttons);
}

function minis(state, key) {
  return h("div.minis", {}, state[key].map((each) => removable(each, () => change({ [key]: without(state[key], each) }))));
}

function saving(state, collection, refresh) {
  // The filters stay in the page's address.
  const { top_k, where, ...used } = request(state);
  const mixed = used.aspect && typeof used.aspect !== "string";
  if (!(used.query || used.like.length) || !(used.values || used.examples || mixed || used.text || used.like.length + used.dislike.length)) return null;
  return section("Keep it", null, field("Name to save it under", "A name for it", "Save", "", async (name) => {
    if (!name) return toast("Type a name first.");
    const key = name.normalize("NFKC").toLowerCase();
    const taken = Object.keys(collection.aspects).some((each) => each.toLowerCase() === key);
    if (taken && !confirm(`“${name}” is an aspect already. Replace it?`)) return;
    toast(waiting("Saving…"), 600);
    try {
      await ask(`aspects/${inPath(name)}`, { method: "PUT", body: used });
      await refresh();
      toast(`Saved. “${name}” is now an aspect of this collection.`);
      // No step of Undo's, which could not take the saving back.
      location.hash = link({ ...state, ...NO_ASPECT, aspect: { [key]: 1 }, text: "", like: [], dislike: [] });
    } catch (error) {
      toast(failure(error), 15);
    }
  }));
}

function ways(state, collection, refresh) {
  const typed = (text) => change({ ...NO_ASPECT, values: text.split(",").map((each) => each.trim()).filter(Boolean) });
  const picking = { href: link({ ...state, aspect: {}, values: [], view: "browse", picking: "hits" }) };
  const examples = section("Or show it", "A few pictures that differ in the way you mean.", minis(state, "examples"), h("a.button", picking, "Pick examples"));
  return [
    sliders(state, collection, refresh),
    collection.words && section("Or name the alternatives", null, field("Values, with commas between", "striped, dotted, plain", "Use", state.values.join(", "), typed)),
    takesFiles(examples, (pictures) => change({ ...NO_ASPECT, examples: [...state.examples, ...pictures] })),
  ];
}

export function hits(state, collection, signal, refresh) {
  const { query, like, dislike } = state;
  if (shownFor !== JSON.stringify([query, state.text])) results.replaceChildren();
  shownFor = JSON.stringify([query, state.text]);
  later(results, signal, () => found(state, signal), "Searching…");
  const undo = h("button", { disabled: !canUndo(), "data-focus": "undo", onclick: () => history.back() }, "Undo");
  const wide = matchMedia("(min-width: 761px)").matches;
  const marks = section("Refine", "Press More or Less under a hit.", like.length > 0 && ["More like these", minis(state, "like")], dislike.length > 0 && ["Less like these", minis(state, "dislike")]);
  const tools = [(query || like.length > 0) && ways(state, collection, refresh), marks];
  if (like.length + dislike.length) tools.reverse();
  const untaught = !(weighted(state.aspect).length || state.values.length || state.examples.length || like.length || dislike.length || state.text);
  const side = h(
    "aside.stack.card",
    {},
    query ? h("div.chosen", {}, tile(query, linkTo({ view: "alike", query })), h("div.stack", {}, h("p.caption", {}, nameOf(query)), undo)) : undo,
    collection.writable && saving(state, collection, refresh),
    wide ? tools : h("details", { open: untaught }, h("summary", {}, "Change what counts as alike"), h("div.stack", {}, tools)),
  );
  return h("div.split", {}, side, results);
}
