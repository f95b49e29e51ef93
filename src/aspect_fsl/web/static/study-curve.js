// The overview's learning curve.
import { h } from "./dom.js";

/** @typedef {{ answers: number, agreement: number }} Point */

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {{ points: Point[], chance: number, tested: number, simulated: boolean }} curve */
export function drawCurve({ points, chance, tested, simulated }) {
  const last = points.at(-1);
  if (!last) return h("p", {}, "The curve appears after about 25 answers.");
  /** @param {number} answers */
  const x = (answers) => 50 + (470 * Math.log(answers / 9)) / Math.log(last.answers / 9);
  /** @param {number} share */
  const y = (share) => 220 - 200 * share;
  /** @type {(x: number, y: number, text: string) => SVGElement} */
  const centred = (x, y, text) => svg("text", { x, y, "text-anchor": "middle" }, text);
  /** @type {(share: number, label: string) => SVGElement[]} */
  const level = (share, label) => [
    svg("line", { x1: 50, x2: 540, y1: y(share), y2: y(share) }),
    svg("text", { x: 0, y: y(share) + 4 }, label),
  ];
  const dots = points.flatMap(({ answers, agreement }) => [
    svg("circle", { cx: x(answers), cy: y(agreement), r: 4 }),
    centred(x(answers), y(agreement) - 9, percent(agreement)),
    centred(x(answers), 240, String(answers)),
  ]);
  const corners = points.map((each) => `${x(each.answers)},${y(each.agreement)}`);
  const label = points.map((each) => `${percent(each.agreement)} after ${each.answers} answers`);
  const chart = svg(
    "svg",
    { viewBox: "0 0 550 262", role: "img", "aria-label": label.join(", ") },
    ...level(0, "0%"),
    ...level(chance, "chance"),
    ...level(1, "100%"),
    svg("polyline", { points: corners.join(" ") }),
    ...dots,
    centred(295, 258, "answers learned from"),
  );
  const legend =
    `How often a quick model agrees with ${tested} ${simulated ? "simulated " : ""}answers to ` +
    "random questions that it never saw. While it rises, more answers help.";
  return [chart, h("p.soft", {}, legend)];
}
