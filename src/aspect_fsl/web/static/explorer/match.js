// The thesis's task: which candidate is most like the query, in the way that the examples differ?
import { counted, failure, h } from "../dom.js";
import { button, warned } from "./controls.js";
import { fetched, when } from "./loading.js";
import { tell } from "./notices.js";
import { framed, removable } from "./pictures.js";
import { joined, same, without } from "./state.js";
import { now, step } from "./steps.js";
import { fileButton, takingFiles } from "./uploads.js";

/** @import {Children} from "../dom.js" */
/** @import {Picture, State, Task} from "./state.js" */
/** @typedef {"examples" | "candidates"} Part */

/** @type {(Task & {aspect: string})[]} */
let samples = [];
let visits = 0;

/** @param {Task} task */
const bare = ({ query, candidates, examples }) => ({ query, candidates, examples });
/** @param {State} state */
const taskOf = ({ task }) => task ?? bare(samples[0] ?? { query: null, candidates: [], examples: [] });
/** @param {(task: Task) => Partial<Task>} change */
const edit = (change) => step((state) => ({ task: { ...taskOf(state), ...change(taskOf(state)) } }));

/** The server keeps only the latest pictures, so each visit asks for the samples again. */
export const visitMatch = () => visits++;

/**
 * One's own pictures take the place of a sample's, and join one's own.
 * @type {(part: Part) => (pictures: Picture[]) => void}
 */
const adding = (part) => (pictures) => {
  const before = taskOf(now())[part];
  const own = samples.some((sample) => same(sample[part], before)) ? [] : before;
  edit(() => ({ [part]: joined(own, pictures) }));
  const alone = () => edit(() => ({ [part]: joined(pictures) }));
  if (own.length)
    tell(`Added to the ${counted(own.length, part.slice(0, -1))} that you had.`, undefined, [
      "Use only the new",
      alone,
    ]);
};

/** @type {(title: string, take: (pictures: Picture[]) => void, buttons: Children, ...content: Children) => HTMLElement} */
const box = (title, take, buttons, ...content) =>
  h(
    "section.stack.card",
    { key: title, "aria-label": title, ...takingFiles(take) },
    h("div.line.spread", {}, h("h2", {}, title), h("div.line", {}, buttons)),
    content,
  );

/** @type {(task: Task, part: Part) => Children} */
const buttonsOf = (task, part) => [
  fileButton(`Add ${part}`, adding(part), true),
  button("Clear", () => edit(() => ({ [part]: [] })), { disabled: !task[part].length, "aria-label": `Clear ${part}` }),
];

/** @type {(part: Part, picture: Picture, ...below: Children) => HTMLElement} */
const member = (part, picture, ...below) =>
  removable(picture, () => edit((task) => ({ [part]: without(task[part], picture) })), below);

/** @param {Task} task */
function ranking(task) {
  const found =
    task.query && task.candidates.length ? fetched("match", "explorer/match", task, { subject: task }) : null;
  const { scores, aspect, warnings } = found?.value ?? {};
  const tiles = task.candidates.map((each, place) => {
    const isBest = scores && scores[place] === Math.max(...scores);
    const caption = scores && `${isBest ? "Best match" : "Score"}: ${Math.round(100 * scores[place])}%`;
    return member("candidates", each, h("p.caption", { class: isBest && "best" }, caption || " "));
  });
  const hasExamples = task.examples.length > 0;
  const read =
    hasExamples || task.candidates.length > 3
      ? `Compared in ${aspect ?? "the way that the examples differ"}.`
      : "With no examples, this is overall likeness.";
  const status = h(
    "p",
    { role: "status" },
    found ? (scores ? read : "Comparing…") : "Add a query and some candidates.",
  );
  return [found?.error ? failure(found.error) : status, h("div.grid", {}, tiles), hasExamples && warned(warnings)];
}

/** @param {State} state */
function board(state) {
  const task = taskOf(state);
  /** @param {Picture[]} pictures */
  const asQuery = ([query]) => edit(() => ({ query }));
  const choices = samples.map((each) =>
    button(each.aspect, () => step({ task: bare(each) }), { "aria-pressed": `${same(bare(each), bare(task))}` }),
  );
  const query = task.query ? h("div.picture.lone", {}, framed(task.query)) : h("p.soft", {}, "Drop a picture here.");
  const examples = task.examples.map((each) => member("examples", each));
  const hint = h("p.soft", {}, "They differ in one way, and that is the way to compare in.");
  return [
    choices.length > 0 && h("div.line", {}, h("span.soft", {}, "Try a sample:"), choices),
    h(
      "div.boxes",
      {},
      box("Query", asQuery, [fileButton("Choose", asQuery)], query),
      box("Examples", adding("examples"), buttonsOf(task, "examples"), hint, h("div.grid", {}, examples)),
      box("Candidates", adding("candidates"), buttonsOf(task, "candidates"), ranking(task)),
    ),
  ];
}

/** @param {State} state */
export function match(state) {
  const content = when(fetched("samples", `explorer/samples?visit=${visits}`), "Preparing…", (answer) => {
    samples = answer.samples;
    return board(state);
  });
  const purpose = "Try how examples are read, on a few pictures of your own. This does not search the folder.";
  return h("div.stack", {}, h("h1", {}, "Which candidate is most like the query?"), h("p.soft", {}, purpose), content);
}
