// The page for the person who runs a study.
import { ask, failure, fill, h, waiting } from "./dom.js";

const key = location.hash.slice(1);
const percent = (share) => (share === null ? "–" : `${Math.round(100 * share)}%`);

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

function card(title, work, text) {
  const body = h("div.stack", {}, waiting(text));
  work().catch(failure).then((content) => fill(body, content));
  return h("section.stack.card", {}, h("h2", {}, title), body);
}

async function participants() {
  const found = await ask("../overview/answers", { key });
  if (!found.participants.length) return h("p", {}, "No answers yet. Give participants the study's address, and reload this page.");
  const headings = ["Participant", "Answers", "Can't tell", "Minutes", "Median seconds", "Agreement"];
  const row = (each) =>
    h("tr", {}, [each.name, each.answers, each.unsure, each.minutes.toFixed(1), each.median_seconds?.toFixed(1) ?? "–", each.repeated ? `${percent(each.agreement)} of ${each.repeated}` : "–"].map((cell) => h("td", {}, cell)));
  return [
    h("div.scroll", {}, h("table", {}, h("tr", {}, headings.map((each) => h("th", { scope: "col" }, each))), found.participants.map(row), row({ ...found.all, name: "Everyone" }))),
    h("p.soft", {}, "Agreement is how often another person chose the same, on the questions that several answered."),
  ];
}

async function curve() {
  const { points, chance, tested } = await ask("../overview/curve", { key });
  if (!points.length) return h("p", {}, "The curve appears after about 25 answers.");
  const x = (answers) => 50 + (470 * Math.log(answers / 9)) / Math.log(points.at(-1).answers / 9);
  const y = (share) => 220 - 200 * share;
  const level = (share, label) => [svg("line", { x1: 50, x2: 540, y1: y(share), y2: y(share) }), svg("text", { x: 0, y: y(share) + 4 }, label)];
  const dot = ({ answers, agreement }) => [
    svg("circle", { cx: x(answers), cy: y(agreement), r: 4 }),
    svg("text", { x: x(answers), y: y(agreement) - 9, "text-anchor": "middle" }, percent(agreement)),
    svg("text", { x: x(answers), y: 240, "text-anchor": "middle" }, answers),
  ];
  const label = points.map((each) => `${percent(each.agreement)} after ${each.answers} answers`).join(", ");
  const line = svg("polyline", { points: points.map((each) => `${x(each.answers)},${y(each.agreement)}`).join(" ") });
  return [
    svg("svg", { viewBox: "0 0 550 262", role: "img", "aria-label": label }, level(0, "0%"), level(chance, "chance"), level(1, "100%"), line, points.map(dot), svg("text", { x: 295, y: 258, "text-anchor": "middle" }, "answers learned from")),
    h("p.soft", {}, `How often a quick model agrees with ${tested} answers to random questions that it never saw. While it rises, more answers help.`),
  ];
}

async function instruction() {
  const text = h("textarea", { "aria-label": "Instruction", maxlength: 5000 }, (await ask("../study")).instruction);
  const status = h("span.soft", { role: "status" });
  const onclick = () =>
    ask("../overview/instruction", { method: "PUT", body: { text: text.value }, key }).then(() => fill(status, "Saved"), (error) => fill(status, failure(error)));
  return [h("p.soft", {}, "Participants read it before they start."), text, h("div.line", {}, h("button.primary", { onclick }, "Save"), status)];
}

const cards = [card("Participants", participants, "Loading…"), card("Learning curve", curve, "Fitting a quick model…"), card("Instruction", instruction, "Loading…")];
fill(document.querySelector("main"), h("div.page.wide.stack", {}, h("h1", {}, "Study overview"), cards));
