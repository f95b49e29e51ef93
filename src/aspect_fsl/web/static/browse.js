// The grid. Only the rows in sight are in the page, so that its size does not matter.
import { change, current, link, linkTo, same, without } from "./address.js";
import { ask, counted, failure, fill, h, waiting } from "./dom.js";
import { empty, image, nameOf, tile } from "./parts.js";

const PAGE = 200;
const GAP = 10;
const positions = new Map();

export function browse(state, collection, signal) {
  const view = h("div.stack", {}, waiting("Loading pictures…"));
  const grid = h("div.window");
  const pages = new Map();
  const tiles = new Map();
  const where = JSON.stringify(state.where);
  const bar = state.picking && h("div.bar.line", { role: "status" });
  let total = 0;

  async function load(number) {
    pages.set(number, null);
    const found = await ask(`rows?${new URLSearchParams({ where, offset: number * PAGE, limit: PAGE })}`, { signal });
    pages.set(number, found.rows);
    total = found.total;
  }

  const picked = () => current().examples;
  function showBar() {
    const count = picked().length;
    const leave = (changes) => () => {
      const target = { ...current(), view: state.picking, picking: "", ...changes };
      history.replaceState({ step: true }, "", link(target));
      dispatchEvent(new HashChangeEvent("hashchange"));
    };
    const done = h("button.primary", { disabled: count < 2, onclick: leave({}) }, "Done");
    fill(bar, count < 2 ? `${count} picked. Pick at least two.` : `${count} picked.`, done, h("button", { onclick: leave({ examples: [] }) }, "Cancel"));
  }

  function tileOf(name) {
    if (!bar) return tile(name, linkTo({ view: "alike", query: name }));
    const pressed = () => picked().some((each) => same(each, name));
    const onclick = ({ currentTarget }) => {
      const examples = pressed() ? without(picked(), name) : [...picked(), name];
      history.replaceState(history.state, "", link({ ...current(), examples }));
      currentTarget.setAttribute("aria-pressed", pressed());
      showBar();
    };
    return h("div.tile", {}, h("button.picture", { "aria-pressed": `${pressed()}`, title: nameOf(name), onclick }, image(name)));
  }

  function layOut() {
    if (signal.aborted || !grid.isConnected) return;
    const columns = Math.max(3, Math.floor(grid.clientWidth / 150));
    const step = (grid.clientWidth + GAP) / columns;
    grid.style.height = `${Math.ceil(total / columns) * step}px`;
    const top = -grid.getBoundingClientRect().top;
    const first = Math.max(0, Math.floor(top / step) - 2) * columns;
    const last = Math.min(total, (Math.ceil((top + innerHeight) / step) + 2) * columns);
    for (const [place, element] of tiles) {
      if (place < first || place >= last) element.remove(), tiles.delete(place);
    }
    // From the end, so that each goes before its successor and Tab follows the grid.
    for (let place = last - 1, next = null; place >= first; place--) {
      const number = Math.floor(place / PAGE);
      if (!pages.has(number)) load(number).then(layOut, () => pages.delete(number));
      const row = pages.get(number)?.[place % PAGE];
      if (!row) continue;
      if (!tiles.has(place)) tiles.set(place, grid.insertBefore(tileOf(row.file_name), next));
      next = tiles.get(place);
      const [left, down] = [(place % columns) * step, Math.floor(place / columns) * step];
      Object.assign(next.style, { left: `${left}px`, top: `${down}px`, width: `${step - GAP}px` });
    }
  }

  load(0).then(
    () => {
      if (!total) {
        const clear = h("button", { onclick: () => change({ where: {} }) }, "Clear filters");
        return fill(view, empty(h("p", {}, "No picture passes these filters."), clear));
      }
      const title = bar ? "Show what varies: to teach colour, pick a few colours" : counted(total, "picture");
      const hint = bar ? "Keep the rest as alike as you can." : "Choose one to see what is like it, and in what way.";
      if (bar) showBar();
      fill(view, h("div.line", {}, h("h1", {}, title), h("p.soft", {}, hint)), bar, grid);
      layOut();
      scrollTo(0, positions.get(where) ?? 0);
      addEventListener("scroll", () => (positions.set(where, scrollY), layOut()), { signal, passive: true });
      addEventListener("resize", layOut, { signal });
    },
    (error) => fill(view, failure(error)),
  );
  return view;
}
