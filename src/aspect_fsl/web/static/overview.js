// The page for the person who runs a study.
import { ask, counted, failure, fill, h, waiting } from "./dom.js";
import { drawCurve, percent } from "./study-curve.js";

/** @import { Content } from "./dom.js" */

/**
 * @typedef {object} Figures
 * @property {number} answers
 * @property {number} unsure
 * @property {number} minutes
 * @property {number | null} median_seconds
 * @property {number} repeated
 * @property {number | null} agreement
 */

/**
 * @typedef {object} Overview
 * @property {(Figures & { name: string, total: number })[]} participants
 * @property {Figures} all
 * @property {number} finished
 * @property {number} questions
 * @property {number} simulated
 * @property {number} longest_seconds
 */

const key = location.hash.slice(1);
const HEADINGS = ["Participant", "Answers", "Can't tell", "Minutes", "Median seconds", "Agreement"];

/**
 * @param {string} title
 * @param {() => Promise<Content>} work
 * @param {string} text Shown until the work is first done.
 */
function card(title, work, text) {
  const body = h("div.stack", {}, waiting(text));
  let latest = 0;
  async function load() {
    const own = ++latest;
    body.setAttribute("aria-busy", "true");
    const content = await work().catch(failure);
    if (own === latest) fill(body, content).removeAttribute("aria-busy");
  }
  load();
  return { element: h("section.stack.card", {}, h("h2", {}, title), body), load };
}

/**
 * @param {string} name
 * @param {Figures & { total?: number }} figures
 */
function cells(name, { answers, total, unsure, minutes, median_seconds, repeated, agreement }) {
  return [
    name,
    total === undefined ? answers : `${answers} of ${total}`,
    unsure,
    minutes.toFixed(1),
    median_seconds?.toFixed(1) ?? "–",
    agreement === null ? "–" : `${percent(agreement)} of ${repeated}`,
  ].map((cell) => h("td", {}, cell));
}

async function participants() {
  /** @type {Overview} */
  const found = await ask("overview/answers", { key });
  const totals = Object.entries({
    People: found.participants.length,
    Finished: found.finished,
    Answers: found.all.answers,
    "Questions answered": found.questions,
  }).map(([label, count]) => h("div", {}, h("dt.soft", {}, label), h("dd", {}, count.toLocaleString("en"))));
  const notes = [
    `As of ${new Date().toLocaleTimeString("en-GB")}.`,
    found.simulated && `Not counted here: ${counted(found.simulated, "simulated answer")}.`,
  ];
  const head = [h("dl.totals", {}, totals), h("p.soft", {}, notes.filter(Boolean).join(" "))];
  if (!found.participants.length) {
    return [head, h("p", {}, "Nobody has answered yet. Give participants the study's address.")];
  }
  const headings = HEADINGS.map((each) => h("th", { scope: "col" }, each));
  const rows = [
    h("tr", {}, headings),
    found.participants.map((each) => h("tr", {}, cells(each.name, each))),
    h("tr.everyone", {}, cells("Everyone", found.all)),
  ];
  const legend =
    "Agreement is how often another person chose the same, on the questions that several answered. " +
    `An answer counts for at most ${found.longest_seconds} seconds, so that breaks are left out.`;
  return [head, h("div.scroll", { tabindex: 0 }, h("table", {}, rows)), h("p.soft", {}, legend)];
}

const curve = async () => drawCurve(await ask("overview/curve", { key }));

async function instruction() {
  /** @type {string} */
  let stored = (await ask("study")).instruction;
  const status = h("span.soft.instruction", { role: "status" });
  const attributes = { "aria-label": "Instruction", maxlength: 5000, oninput: () => fill(status) };
  const text = h("textarea", attributes, stored);
  const button = h("button.primary", { onclick: save }, "Save");

  async function save() {
    const body = { text: text.value, replaces: stored };
    button.disabled = true;
    fill(status, "Saving…");
    try {
      const reply = await ask("overview/instruction", { method: "PUT", body, key });
      stored = reply.instruction;
      const clash = `Not saved. It was changed elsewhere to “${stored}”. Save again to replace that.`;
      // What was typed in the meantime is not saved.
      if (reply.saved) fill(status, text.value === body.text && "Saved");
      else fill(status, h("span.error", {}, clash));
    } catch (error) {
      fill(status, failure(/** @type {Error} */ (error)));
    }
    button.disabled = false;
  }
  const hint = h("p.soft", {}, "Participants read it before they start.");
  return [hint, text, h("div.line", {}, button, status)];
}

const trouble = h("div");

/** @param {"csv" | "jsonl"} suffix */
async function download(suffix) {
  try {
    // A plain link could not bear the key.
    const { name, text } = await ask(`overview/export?suffix=${suffix}`, { key });
    const href = URL.createObjectURL(new Blob([text]));
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    fill(trouble);
  } catch (error) {
    fill(trouble, failure(/** @type {Error} */ (error)));
  }
}

const figures = [
  card("Participants", participants, "Loading…"),
  card("Learning curve", curve, "Fitting a quick model…"),
];
const cards = [...figures, card("Instruction", instruction, "Loading…")];
const actions = [
  h("button", { onclick: () => Promise.all(figures.map((each) => each.load())) }, "Refresh"),
  h("button", { onclick: () => download("csv") }, "Export CSV"),
  h("button", { onclick: () => download("jsonl") }, "Export JSONL"),
];
const top = h("div.line.spread", {}, h("h1", {}, "Study overview"), h("div.line", {}, actions));
fill(
  /** @type {HTMLElement} */ (document.querySelector("main")),
  h(
    "div.page.wide.stack",
    {},
    h("div", {}, top, trouble),
    cards.map((each) => each.element),
  ),
);
// Pasting the link of a new study changes only the key, which loads no page.
addEventListener("hashchange", () => location.reload());
