// What a participant sees. A screen takes one choice, and then no more.
import { fill, h } from "./dom.js";
import { keepArranged } from "./study-layout.js";

/** @import { Children } from "./dom.js" */
/** @import { View } from "./study.js" */
/**
 * @typedef {{ route: "answer", question: number, position: number | null, seconds: number }
 *   | { route: "undo", answered: number }} Change
 */

// In milliseconds. A choice so soon after a question appears was meant for the one before.
const SETTLING = 200;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
/** @type {Map<string, () => void>} */
const keys = new Map();

addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  keys.get(event.key?.toLowerCase())?.();
});

/** @param {Children} content */
export function page(...content) {
  keys.clear();
  fill(main, h("div.page", {}, h("div.stack.card", {}, content)));
}

/**
 * The next question, or the thanks after the last.
 * @param {View} view
 * @param {HTMLElement} status
 * @param {() => void} handOver
 * @returns {Promise<Change>}
 */
export function showTurn(view, status, handOver) {
  const { participant, answered, total, question } = view;
  const shownAt = performance.now();
  const screen = h(question === null ? "div.stack" : "div.study", { "data-state": "settling" });
  setTimeout(() => screen.setAttribute("data-state", "ready"), SETTLING);

  return new Promise((done) => {
    /** @param {Change} change */
    function choose(change) {
      if (screen.dataset.state !== "ready") return;
      screen.dataset.state = "saving";
      done(change);
    }
    const undo = () => answered && choose({ route: "undo", answered });
    const undoButton = h("button", { disabled: !answered, onclick: undo }, "Undo");
    const count = h("p.soft.count", {}, `${participant}: ${answered} of ${total} answered`);
    if (question === null) {
      const next = h("button.primary", { onclick: handOver }, "Next participant");
      const thanks = h("h1", {}, "That was the last one. Thank you!");
      page(fill(screen, thanks, count, h("div.line", {}, undoButton, next, status)));
      return;
    }

    /** @param {number | null} position */
    const answer = (position) => () =>
      choose({ route: "answer", question, position, seconds: (performance.now() - shownAt) / 1000 });
    keys.clear();
    keys.set("0", answer(null)).set("u", undo);
    // New buttons each time, so that none stays focused or highlighted.
    const options = (view.options ?? []).map((src, position) => {
      const number = String(position + 1);
      keys.set(number, answer(position));
      const attributes = { "aria-label": `Option ${number}`, onclick: answer(position) };
      return h("button", attributes, h("span", {}, number), h("img", { src, alt: "" }));
    });
    const query =
      view.query &&
      h("div.query", {}, h("span", {}, "Like this"), h("img", { src: view.query, alt: "The picture to compare with" }));
    const title = query ? "Which is most like the framed one?" : "Which is the odd one out?";
    const bar = h("progress", { "aria-label": "Progress", max: total, value: answered });
    const board = h("div.board", {}, query, h("div.options", {}, options));
    const controls = [
      h("button", { onclick: answer(null) }, "Can't tell"),
      undoButton,
      h("button", { onclick: handOver }, "Hand over"),
    ];
    const top = h("div.top", {}, h("h1", {}, title), count, bar);
    fill(main, fill(screen, top, board, h("div.line.controls", {}, controls, status)));
    keepArranged(board, options.length, Boolean(query));
  });
}
