// Giving many pictures one label.
import { counted, h } from "../dom.js";
import { collection } from "./collection.js";
import { button, field } from "./controls.js";
import { detail } from "./drawing.js";
import { fetched } from "./loading.js";
import { closeDialog, complain, openDialog } from "./notices.js";
import { joined } from "./state.js";
import { now, write } from "./steps.js";

const about = detail("");
// The label of a picture that has no value.
export const NO_VALUE = "does not apply";

/** @type {(aspect: string, pictures: string[], value: string | null) => Promise<boolean>} */
export async function label(aspect, pictures, value) {
  const these = counted(pictures.length, "picture");
  const given = new Set(pictures);
  /** @param {{name: string, cells: boolean, before: (string | null)[]}} answer */
  function outcome({ name, cells, before }) {
    const others = before.filter((each) => each !== null && each !== value).length;
    const told =
      value === null
        ? `Removed any labels that you gave ${these} in ${name}.`
        : `Labelled ${these} “${value}” in ${name}.${others ? ` ${others} had another label.` : ""}${cells ? "" : " The rest are sorted again."}`;
    const selected = now().view === "piles" ? now().selected.filter((each) => !given.has(each)) : now().selected;
    return { what: `${value === null ? "removing the labels of" : "labelling"} ${these}`, told, change: { selected } };
  }
  try {
    await write("labels", { aspect, pictures, value }, outcome);
    return true;
  } catch (error) {
    complain(`Not labelled. ${Object(error).message}`);
    return false;
  }
}

/** The names that take labels, those that the collection is divided by first. */
export function sortable() {
  const first = collection.filters.filter((each) => each.values).map((each) => each.column);
  return joined(
    first,
    Object.keys(collection.aspects)
      .filter((name) => collection.aspects[name].sorts)
      .sort(),
  );
}

/** @type {(aspect: string, values: string[], other: string) => HTMLElement[]} */
function choices(aspect, values, other) {
  /** @param {string | null} value */
  function choose(value) {
    closeDialog();
    return label(aspect, now().selected, value);
  }
  const buttons = values.toSorted(new Intl.Collator().compare).map((value) => button(value, () => choose(value)));
  const none = values.length > 0 && button("Does not apply", () => choose(NO_VALUE), { class: "quiet" });
  const remove = values.length > 0 && button("Remove my labels", () => choose(null), { class: "quiet soft" });
  return [
    h("div.line.small", {}, buttons),
    field(other, "Label", choose, { placeholder: other.toLowerCase() }),
    h("div.line", {}, none, remove),
  ];
}

/** @type {(aspect: string, values: string[]) => void} */
export const openMoving = (aspect, values) =>
  openDialog(`Move ${counted(now().selected.length, "picture")} to`, () => choices(aspect, values, "A new pile"));

export function openLabelling() {
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({ target }) => about.set(target.value);
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== "Enter") return;
    event.preventDefault();
    /** @type {HTMLElement | null} */ (document.querySelector("dialog .field input"))?.focus();
  }
  openDialog(`Label ${counted(now().selected.length, "picture")}`, () => {
    const aspect = about.get().trim();
    const known = sortable().find((name) => name.toLowerCase() === aspect.toLowerCase());
    const listed = collection.filters.find((each) => each.column === known)?.values;
    const found = known && !listed ? fetched("to label", "explorer/named", { name: known }, { subject: known }) : null;
    const input = {
      list: "sortable",
      value: about.get(),
      oninput,
      onkeydown,
      autofocus: true,
      placeholder: "colour, or a name of your own",
    };
    return [
      h("label.stack.close", {}, "What is the label about?", h("input", input)),
      h(
        "datalist",
        { id: "sortable" },
        sortable().map((value) => h("option", { value })),
      ),
      aspect && choices(aspect, listed ?? found?.value?.values ?? [], known ? "Another value" : "A value, such as yes"),
      h("p.soft", {}, "A label serves as a filter. Your files stay as they are."),
    ];
  });
}
