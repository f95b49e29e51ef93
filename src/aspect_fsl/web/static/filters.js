import { change } from "./address.js";
import { h } from "./dom.js";

let opened;

export function filters({ where }, collection) {
  if (!collection.filters.length) return null;
  const set = (column, value) => change({ where: { ...where, [column]: value } });
  const controls = collection.filters.map(({ column, values, ...ends }) => {
    const wanted = Object.hasOwn(where, column) ? where[column] : undefined;
    if (values) {
      const onchange = ({ target }) => set(column, values[target.selectedIndex - 1]);
      const options = values.map((value) => h("option", { selected: value === wanted }, value));
      const attributes = { "aria-label": column, "data-focus": `where ${column}`, class: wanted && "set", onchange };
      return h("select", attributes, h("option", {}, `${column}: any`), options);
    }
    const inputs = ["min", "max"].map((end) => {
      const onchange = ({ target }) => {
        const range = { ...wanted, [end]: target.value === "" ? undefined : Number(target.value) };
        set(column, (range.min ?? range.max) === undefined ? undefined : range);
      };
      const label = `${column} ${end === "min" ? "from" : "to"}`;
      return h("input", { type: "number", step: "any", "aria-label": label, "data-focus": label, placeholder: ends[end], value: wanted?.[end], onchange });
    });
    return h("span.line.soft", {}, column, inputs[0], "to", inputs[1]);
  });
  const count = Object.keys(where).length;
  return h(
    "details",
    { open: opened ?? matchMedia("(min-width: 761px)").matches },
    h("summary", { onclick: ({ target }) => (opened = !target.parentNode.open) }, count ? `Filters (${count} set)` : "Filters"),
    h("div.line", {}, controls, count > 0 && h("button", { onclick: () => change({ where: {} }) }, "Clear filters")),
  );
}
