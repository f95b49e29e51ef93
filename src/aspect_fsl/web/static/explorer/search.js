// A search: the query and the ways to say what counts, beside the hits.
import { h } from "../dom.js";
import { alike } from "./alike.js";
import { hasPicture } from "./asking.js";
import { chips } from "./chips.js";
import { token } from "./controls.js";
import { detail } from "./drawing.js";
import { examples } from "./examples.js";
import { hits, marks } from "./hits.js";
import { mixing, naming } from "./naming.js";
import { details, queryPicture } from "./query.js";
import { saving } from "./saving.js";
import { linkTo, step } from "./steps.js";

/** @import {State} from "./state.js" */

// Only a narrow page folds them away.
const showsWays = detail(false);

/** @param {State} state */
export function search(state) {
  const { query, text } = state;
  const inRows = state.view === "alike" && query;
  const onclick = () => showsWays.set(!showsWays.get());
  const side = h(
    "aside.stack.card",
    {},
    query && [queryPicture(state, query), chips(state)],
    text &&
      h(
        "div.chips",
        {},
        token(text, () => step({ text: "" })),
      ),
    saving(state),
    h("button.unfold", { onclick, "aria-expanded": `${showsWays.get()}` }, "More ways to say what counts"),
    h(
      "div.stack.ways",
      { class: showsWays.get() && "open" },
      hasPicture(state) && [naming(state), examples(state)],
      hasPicture(state) && mixing(state),
      !inRows && marks(state),
      typeof query === "string" && details(query),
      query && !inRows && h("a.soft", linkTo({ view: "alike" }), "See a row of hits for each aspect"),
    ),
  );
  return h("div.split", {}, side, inRows ? alike(state) : hits(state));
}
