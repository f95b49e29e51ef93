// The collection by the values of an aspect. Moving a picture labels it.
import { change, linkTo } from "./address.js";
import { ask, counted, failure, h, waiting } from "./dom.js";
import { empty, field, later, nameOf, tile, toast } from "./parts.js";

const PAGE = 24;
const NO_VALUE = "None applies";

export function piles(state, collection, signal, refresh) {
  const names = Object.keys(collection.aspects).filter((name) => collection.aspects[name].sorts);
  const aspect = state.by || collection.dividing.find((name) => names.includes(name)) || names[0];
  const most = state.most || PAGE;
  const body = h("div.stack");

  async function move(file_name, value, undoing) {
    toast(waiting("Learning from that…"), 600);
    body.setAttribute("aria-busy", "true");
    try {
      const { before } = await ask("explorer/piles", { body: { aspect, file_name, value } });
      const undo = h("button", { onclick: () => move(file_name, before, true) }, "Undo");
      toast(undoing ? "Undone." : value === null ? "The label is removed." : h("div.line", {}, `${nameOf(file_name)} is labelled “${value}”.`, undo), 20);
    } catch (error) {
      toast(failure(error), 15);
    }
    await show();
  }

  function picture({ file_name, value, confidence, given, instead }, values) {
    const caption = instead ? `Perhaps ${instead}?` : given ? `Labelled ${value}` : value ? `${Math.round(100 * confidence)}% sure` : NO_VALUE;
    const targets = [...values.filter((each) => each !== value), ...(value ? [value] : []), ...(given ? [null] : [])];
    const menu = h("select", { "aria-label": `Move ${nameOf(file_name)} to` }, h("option", {}, "Move to…"));
    const commit = () => menu.selectedIndex && move(file_name, targets[menu.selectedIndex - 1]);
    // An arrow key changes a closed menu at once, so then only Enter counts.
    let byKey = false;
    menu.addEventListener("change", () => byKey || commit());
    menu.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && menu.selectedIndex) return event.preventDefault(), commit();
      byKey = true;
      setTimeout(() => (byKey = false));
    });
    // A long list for every picture would be most of the page.
    const title = (each) => (each === null ? "Remove my label" : each === value ? `Keep in ${value}` : each);
    const fillMenu = () => menu.length === 1 && menu.append(...targets.map((each) => h("option", {}, title(each))));
    for (const event of ["focus", "pointerdown"]) menu.addEventListener(event, fillMenu);
    const element = tile(file_name, linkTo({ view: "alike", query: file_name }), h("p.caption", {}, caption), collection.writable && h("div.actions", {}, menu));
    element.addEventListener("dragstart", (event) => event.dataTransfer.setData("application/json", JSON.stringify(file_name)));
    return element;
  }

  function pile({ value, count, pictures }, values) {
    const more = count > pictures.length && most < 1000 && h("button", { onclick: () => change({ most: Math.min(1000, 4 * most) }) }, "Show more");
    const title = h("div.line", {}, h("h2", {}, value || NO_VALUE), h("span.soft", {}, counted(count, "picture")));
    const element = h("section.stack.card", { "aria-label": value || NO_VALUE }, title, h("div.strip", {}, pictures.map((each) => picture(each, values)), more));
    const handle = (over) => (event) => {
      if (!value || !collection.writable || !event.dataTransfer.types.includes("application/json")) return;
      event.preventDefault();
      element.classList.toggle("over", over);
      if (event.type === "drop") move(JSON.parse(event.dataTransfer.getData("application/json")), value);
    };
    for (const type of ["dragover", "dragleave", "drop"]) element.addEventListener(type, handle(type === "dragover"));
    return element;
  }

  const show = () =>
    later(body, signal, async () => {
      const found = await ask(`explorer/piles?${new URLSearchParams({ aspect, most })}`, { signal });
      const values = [...new Set([...found.piles.map((each) => each.value), ...found.values])].filter((each) => found.values.includes(each));
      const own = h("div.strip", {}, found.labelled.map((each) => picture(each, values)));
      const labelled = found.labelled.length > 0 && h("section.stack", { "aria-label": "Labelled" }, h("h2", {}, "Labelled so far"), own);
      return [found.piles.map((each) => pile(each, values)), labelled];
    }, !body.children.length && "Sorting…");

  async function ownPiles(text) {
    const values = text.split(",").map((each) => each.trim()).filter(Boolean);
    const name = values.join(" or ").toLowerCase().slice(0, 80);
    if (values.length < 2) return toast("Name at least two piles, with commas between.");
    toast(waiting("Sorting…"), 600);
    try {
      if (!names.includes(name)) await ask(`aspects/${encodeURIComponent(name)}`, { method: "PUT", body: { values } });
      await refresh();
      toast("");
      change({ by: name });
    } catch (error) {
      toast(failure(error), 15);
    }
  }

  if (!aspect) return empty("This model knows no values in words. Start with the default model, or with a --table that has a column to fill.");
  show();
  const options = [...new Set([aspect, ...names])].sort().map((name) => h("option", { selected: name === aspect }, name));
  const menu = h("select", { "aria-label": "Sort by", "data-focus": "by", onchange: ({ target }) => change({ by: target.value, most: 0 }) }, options);
  const own = collection.words && collection.writable && field("Your own piles", "or type: round, pointed", "Sort", "", ownPiles);
  const download = h("a.button", { href: `explorer/table?${new URLSearchParams({ aspect })}`, download: "piles.csv" }, "Download as a table");
  const hint = `The least sure come first.${collection.writable ? " Drag a picture to its right pile, and the rest learn from it." : ""}`;
  return h("div.stack", {}, h("div.line.spread", {}, h("div.line", {}, h("h1", {}, "Piles by"), menu, own), download), h("p.soft", {}, hint), body);
}
