// The sets of copies, side by side. Nothing here deletes a file.
import { counted, h } from "../dom.js";
import { namesOf } from "./browse.js";
import { progress } from "./collection.js";
import { button, empty, warned } from "./controls.js";
import { detail } from "./drawing.js";
import { fetched, when } from "./loading.js";
import { enlarge } from "./pictures.js";
import { listOf, select, selectMore, tile } from "./tiles.js";

/** @import {Box} from "./state.js" */
/** @typedef {{file_name: string, pixels: number, bytes: number, differs: Box[]}} Copy */
/** @typedef {{total: number, spare: string[], sets: Copy[][], warnings?: string[]}} Found */

const PAGE = 20;
const most = detail(PAGE);
const edited = detail(false);

/** @type {(amount: number) => string} */
const rounded = (amount) => amount.toLocaleString("en", { maximumSignificantDigits: 3 });
/** @param {Copy} copy */
const sizeOf = ({ pixels, bytes }) =>
  `${rounded(pixels / 1e6)} megapixels, ${bytes < 1e6 ? `${rounded(bytes / 1e3)} kB` : `${rounded(bytes / 1e6)} MB`}`;

/** @param {Copy[]} copies */
function set(copies) {
  const names = namesOf(copies);
  const spare = namesOf(copies.slice(1).filter((each) => !each.differs.length));
  const compare = () => enlarge("Side by side", names);
  const list = listOf(`copies ${names[0]}`, names);
  const tiles = copies.map((copy, place) => {
    const size = h(
      "p.soft",
      {},
      !place && h("strong", {}, "Best copy. "),
      copy.differs.length > 0 && h("strong", {}, "Differs where marked. "),
      copy.pixels ? sizeOf(copy) : "The file is gone.",
    );
    const link = { href: location.hash, onclick: (/** @type {Event} */ event) => [event.preventDefault(), compare()] };
    return tile(list, place, copy.file_name, { link, boxes: copy.differs }, h("p.path", {}, copy.file_name), size);
  });
  const top = h(
    "div.line.small",
    {},
    h("h2", {}, `${copies.length} ${spare.length + 1 < copies.length ? "similar pictures" : "copies"}`),
    button("Compare", compare),
    spare.length > 0 && button("Select the spare ones", () => select(spare)),
  );
  return h(
    "section.stack.close.card",
    { key: names[0], "aria-label": `Copies of ${names[0]}` },
    top,
    h("div.strip.large", {}, tiles),
  );
}

export function duplicates() {
  const found = fetched("duplicates", `explorer/duplicates?most=${most.get()}&edited=${edited.get()}`);
  const text = "Comparing the pictures. In a large folder this takes some minutes…";
  const choice = h(
    "label.line",
    {},
    h("input", { type: "checkbox", checked: edited.get(), onchange: () => edited.set(!edited.get()) }),
    "Also pictures that differ in a part, such as a stamp",
  );
  const content = when(found, text, (/** @type {Found} */ { total, spare, sets, warnings }) => {
    if (!total)
      return empty(`No picture ${progress.busy ? "that is read so far " : ""}is a copy of another.`, warned(warnings));
    const all = button(
      `Select the ${spare.length.toLocaleString("en")} spare ${spare.length > 1 ? "copies" : "copy"}`,
      () => selectMore(spare),
    );
    const hint = "Nothing is deleted here. Label the spare ones, or copy their paths.";
    return [
      h(
        "div.line.spread",
        {},
        h("h1", {}, `${counted(total, "set")} of ${edited.get() ? "similar pictures" : "copies"}`),
        spare.length > 0 && all,
      ),
      h("p.soft", {}, hint),
      warned(warnings),
      h("div.sets", {}, sets.map(set)),
      sets.length < total && button("Show more", () => most.set(sets.length + 2 * PAGE)),
    ];
  });
  return h("div.stack", {}, choice, content);
}
