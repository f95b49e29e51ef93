// The welcome, which finds out whose record the answers belong in.
import { ask, counted, failure, fill, h, waiting } from "./dom.js";
import { page } from "./study-screens.js";
import { forget } from "./study-tab.js";

/** @import { About, View } from "./study.js" */
/** @import { Opening } from "./study-tab.js" */
/** @typedef {{ participant: string, answered: number, first: string | null, last: string | null }} Begun */
/** @typedef {{ participant: string, returning: boolean | null, exact: boolean }} Claim */
/** @typedef {{ view: View, greeting?: string }} Entered */

const ODD_ONE_OUT = "You will see three pictures at a time. Choose the one that is least like the other two.";
const MATCH =
  "You will see one framed picture and several options. Some of the options are the same but for " +
  "one thing, such as colour or shape. Choose the option that is most like the framed picture in " +
  "that one thing.";

/**
 * @param {About} about
 * @param {Claim} claim
 * @returns {Promise<View | { records: Begun[] }>}
 */
const join = (about, claim) => ask("study/join", { body: { study: about.study, ...claim } });

/** @param {Begun} record */
function progress({ answered, first, last }) {
  if (!(first && last)) return "no answers yet";
  const times = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
  return `${counted(answered, "answer")}, ${times.formatRange(new Date(first), new Date(last))}`;
}

/**
 * @param {Begun[]} records
 * @param {(participant: string) => void} onOwn
 * @param {() => void} onOther
 */
function whichIsYours(records, onOwn, onOther) {
  const other = h("button", { onclick: onOther }, "No, I am someone else");
  const [only] = records;
  if (only && records.length === 1) {
    const text = `Someone has already begun as ${only.participant} (${progress(only)}). Was that you?`;
    const own = h("button", { onclick: () => onOwn(only.participant) }, "Yes, go on");
    return [h("p", { role: "alert" }, text), h("div.line", {}, own, other)];
  }
  const choices = records.map((each) =>
    h(
      "button.record",
      { onclick: () => onOwn(each.participant) },
      h("strong", {}, each.participant),
      h("span.soft", {}, progress(each)),
    ),
  );
  const text =
    "Several people have begun under this name. If it was taken when you began, yours has a number. Are you one of these?";
  return [h("p", { role: "alert" }, text), choices, h("div.line", {}, other)];
}

/**
 * @param {About} about
 * @param {Opening} opening
 * @returns {Promise<Entered>}
 */
export async function enter(about, opening) {
  if (opening.id && opening.resumes) {
    const view = await join(about, { participant: opening.id, returning: true, exact: true });
    if (!("records" in view)) return { view };
  }
  return new Promise((done) => welcome(about, opening, done));
}

/**
 * @param {About} about
 * @param {Opening} opening
 * @param {(entered: Entered) => void} done
 */
function welcome(about, { id, warning }, done) {
  const note = h("div.stack");
  const name = h("input", {
    id: "name",
    maxlength: 80,
    required: true,
    autocomplete: "off",
    oninput: () => fill(note),
  });
  const start = h("button.primary", {}, "Start");

  /** @param {Claim} claim */
  async function arrive(claim) {
    // One request at a time, or one person would get two records.
    start.disabled = name.readOnly = true;
    fill(note, waiting("One moment…"));
    try {
      const view = await join(about, claim);
      if ("records" in view) {
        /** @param {string} participant */
        const onOwn = (participant) => arrive({ participant, returning: true, exact: true });
        const onOther = id ? askForName : () => arrive({ ...claim, returning: false });
        fill(note, whichIsYours(view.records, onOwn, onOther));
        note.scrollIntoView({ block: "nearest" });
      } else if (claim.returning === false) {
        done({ view, greeting: `You are ${view.participant}. Choose that if you come back.` });
      } else done({ view });
    } catch (error) {
      fill(note, failure(/** @type {Error} */ (error)));
    }
    start.disabled = name.readOnly = false;
  }

  function askForName() {
    forget();
    welcome(about, {}, done);
  }

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    arrive({ participant: id || name.value, returning: null, exact: Boolean(id) });
  }

  const who = id
    ? h("p", {}, "You take part as ", h("strong", {}, id))
    : [h("label", { for: "name" }, "Your name"), name];
  page(
    warning && h("p.error", { role: "alert" }, warning),
    h("h1", {}, "Which pictures are alike?"),
    h("p", {}, about.odd_one_out ? ODD_ONE_OUT : MATCH),
    about.instruction && h("p.instruction", {}, about.instruction),
    h(
      "p.soft",
      {},
      `There ${about.length === 1 ? "is" : "are"} ${counted(about.length, "question")}. Click a ` +
        "picture or press its number. Each answer is saved at once, so you can stop and come back.",
    ),
    h("form.line", { onsubmit }, who, start),
    note,
  );
  name.focus({ preventScroll: true });
}
