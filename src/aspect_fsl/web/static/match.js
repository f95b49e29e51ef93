// The thesis's task: which candidate is most like the query, in the way that the examples differ?
import { change, current, link, same } from "./address.js";
import { ask, fill, h } from "./dom.js";
import { fileButton, later, removable, takesFiles, tile } from "./parts.js";

let samples = [];
const isSample = (key, pictures) => samples.some((sample) => same(sample[key], pictures));
const taskOf = ({ query, candidates, examples }) => ({ query, candidates, examples });

function box(title, hint, take, label, content, multiple = true) {
  const top = h("div.line.spread", {}, h("h2", {}, title), fileButton(label, take, multiple));
  return takesFiles(h("section.stack.card", { "aria-label": title }, top, hint && h("p.soft", {}, hint), content), take);
}

function board(state, signal) {
  // One's own pictures take the place of a sample's, and join one's own.
  const add = (key) => (pictures) => change({ [key]: [...(isSample(key, state[key]) ? [] : state[key]), ...pictures] });
  const drop = (key, place) => () => change({ [key]: state[key].filter((_, each) => each !== place) });
  const candidates = (scores) =>
    h("div.grid", {}, state.candidates.map((each, place) => {
      const best = scores && scores[place] === Math.max(...scores);
      const caption = scores && `${best ? "Best match" : "Score"}: ${Math.round(100 * scores[place])}%`;
      const element = removable(each, drop("candidates", place), h("p.caption", {}, caption));
      element.classList.toggle("best", Boolean(best));
      return element;
    }));
  const ranking = h("div.stack", {}, candidates());
  if (!state.query || !state.candidates.length) fill(ranking, h("p.soft", {}, "Add a query and some candidates."), candidates());
  else {
    later(ranking, signal, async () => {
      try {
        const { scores, aspect, warnings = [] } = await ask("explorer/match", { body: taskOf(state), signal });
        const read = `Compared in ${aspect ?? "the way that the examples differ"}.`;
        const note = state.examples.length || state.candidates.length > 3 ? read : "With no examples, this is overall likeness.";
        return [h("p", { role: "status" }, note), state.examples.length > 0 && warnings.map((text) => h("p.error", {}, text)), candidates(scores)];
      } catch (error) {
        return [h("p.error", { role: "alert" }, error.message), candidates()];
      }
    }, "Comparing…");
  }
  const examples = h("div.grid", {}, state.examples.map((each, place) => removable(each, drop("examples", place))));
  const last = box("Candidates", null, add("candidates"), "Add candidates", ranking);
  last.classList.add("whole");
  const query = state.query ? h("div.large", {}, tile(state.query)) : h("p.soft", {}, "Drop a picture here.");
  const choices = samples.map((each) => h(same(taskOf(each), taskOf(state)) ? "button.primary" : "button", { "data-focus": each.aspect, onclick: () => change(taskOf(each)) }, each.aspect));
  return [
    choices.length > 0 && h("div.line", {}, h("span.soft", {}, "Try a sample:"), choices),
    h(
      "div.boxes",
      {},
      box("Query", null, ([picture]) => change({ query: picture }), "Choose", query, false),
      box("Examples", "They differ in one way, and that is the way to compare in.", add("examples"), "Add examples", examples),
      last,
    ),
  ];
}

export function match(state, collection, signal) {
  const body = h("div.stack");
  later(body, signal, async () => {
    // Asking again also has the server keep their pictures.
    ({ samples } = await ask("explorer/samples", { signal }));
    if (!state.query && !state.candidates.length && samples.length) history.replaceState(history.state, "", link({ ...state, ...taskOf(samples[0]) }));
    return board(current(), signal);
  }, "Preparing…");
  return h("div.stack", {}, h("h1", {}, "Which candidate is most like the query?"), body);
}
