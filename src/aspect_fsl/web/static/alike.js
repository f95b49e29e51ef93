// One picture, with a row of hits for each aspect that divides the collection.
import { linkTo } from "./address.js";
import { ask, fill, h } from "./dom.js";
import { image, inPath, later, nameOf, tile } from "./parts.js";

const HITS = 12;

function enlarge(picture) {
  const close = h("form.line.spread", { method: "dialog" }, nameOf(picture), h("button", {}, "Close"));
  const dialog = h("dialog", { "aria-label": nameOf(picture), closedby: "any", onclose: () => dialog.remove() }, close, image(picture, "large"));
  document.querySelector("main").append(dialog);
  dialog.showModal();
}

function details(name, signal) {
  const element = h("div");
  ask(`rows/${inPath(name)}`, { signal }).then(({ row }) => {
    const cells = Object.entries(row).filter(([, value]) => value.length);
    const lines = cells.map(([column, value]) => h("tr", {}, h("th", { scope: "row" }, column), h("td", {}, [value].flat().join(", "))));
    const open = matchMedia("(min-width: 761px)").matches;
    fill(element, lines.length > 0 && h("details", { open }, h("summary", {}, "Details"), h("table", {}, lines)));
  }, () => {});
  return element;
}

function row({ query, where }, aspect, signal) {
  const strip = h("div.strip");
  const title = aspect ? `Alike in ${aspect}` : "Alike overall";
  later(strip, signal, async () => {
    const { hits } = await ask("search", { body: { query, aspect, where, top_k: HITS + 1 }, signal });
    const others = hits.map((hit) => hit.file_name).filter((name) => name !== query).slice(0, HITS);
    if (!others.length) return h("p.soft", {}, "No other picture passes the filters. Clear some.");
    return others.map((name) => tile(name, linkTo({ view: "alike", query: name })));
  }, "Searching…");
  const href = linkTo({ view: "hits", query, aspect: aspect ? { [aspect]: 1 } : {} });
  const more = h("a", { href, "aria-label": `${title}: see more and refine` }, "See more and refine");
  return h("section.stack", { "aria-label": title }, h("div.line.spread", {}, h("h2", {}, title), more), strip);
}

export function alike(state, collection, signal) {
  const { query } = state;
  const side = h(
    "aside.stack",
    {},
    h("button.picture.large", { "aria-label": `Enlarge ${nameOf(query)}`, onclick: () => enlarge(query) }, image(query, "large")),
    h("h1", {}, nameOf(query)),
    h("a.button.primary", { href: linkTo({ view: "hits", query }) }, "Teach it your own aspect"),
    typeof query === "string" && details(query, signal),
  );
  return h("div.split", {}, side, h("section.stack", {}, [...collection.dividing, null].map((each) => row(state, each, signal))));
}
