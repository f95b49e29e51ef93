// The page on which a participant answers.
import { ask, failure, fill, h, waiting } from "./dom.js";

const main = document.querySelector("main");
const GAP = 8;
// A tap so soon after a question appears was meant for the one before.
const SETTLING = 200;
let about;
let keys = {};

const page = (...content) => ((keys = {}), fill(main, h("div.page", {}, h("div.stack.card", {}, content))));

function task() {
  if (about.odd_one_out) return "You will see three pictures at a time. Choose the one that is least like the other two.";
  return (
    "You will see one framed picture and several options. Some of the options are the same but for one thing, such as colour or shape. " +
    "Choose the option that is most like the framed picture in that one thing."
  );
}

function welcome(id) {
  const name = h("input", { id: "name", maxlength: 80, required: true, autocomplete: "off" });
  const note = h("div.stack");
  const enter = (participant, returning) =>
    ask("study/join", { body: { study: about.study, participant, returning } }).then(
      (view) => (view.taken ? fill(note, taken(view.taken)) : show(view)),
      (error) => fill(note, failure(error)),
    );
  const taken = (known) => [
    h("p", { role: "alert" }, `Someone has already begun as ${known}. Was that you?`),
    h("div.line", {}, h("button", { onclick: () => enter(known, true) }, "Yes, go on"), h("button", { onclick: () => enter(name.value, false) }, "No, I am someone else")),
  ];
  const onsubmit = (event) => (event.preventDefault(), enter(id ?? name.value, id ? true : null));
  page(
    h("h1", {}, "Which pictures are alike?"),
    h("p", {}, task()),
    about.instruction && h("p.instruction", {}, about.instruction),
    h("p.soft", {}, `There are ${about.length} questions. Click a picture or press its number. Each answer is saved at once, so you can stop and come back.`),
    h("form.line", { onsubmit }, !id && [h("label", { for: "name" }, "Your name"), name], h("button.primary", {}, "Start")),
    note,
  );
  name.focus();
}

function handOver() {
  history.replaceState(null, "", location.pathname);
  welcome(null);
}

// The arrangement that gives the largest pictures.
function arrange() {
  const board = document.querySelector(".board");
  if (!board) return;
  const count = board.querySelectorAll("button").length;
  const query = board.querySelector(".query") ? 1 : 0;
  const layouts = [1, 2, 3, 6].flatMap((columns) =>
    [0, 1].map((beside) => {
      const [across, down] = [columns + query * beside, Math.ceil(count / columns) + query * (1 - beside)];
      const side = Math.min(board.clientWidth / across, board.clientHeight / down) - 1.5 * GAP;
      return { columns: Math.min(columns, count), beside, side: Math.floor(Math.min(side, 384)) };
    }),
  );
  const best = layouts.reduce((one, other) => (other.side > one.side ? other : one));
  board.classList.toggle("beside", Boolean(best.beside));
  board.style.setProperty("--columns", best.columns);
  board.style.setProperty("--side", `${best.side}px`);
}

function show(view, saved = false) {
  const { participant, answered, total, question } = view;
  history.replaceState({ study: about.study }, "", `?${new URLSearchParams({ [about.id_parameter]: participant })}`);
  const status = h("p.soft", { role: "status" }, saved && "Saved");
  const shownAt = performance.now();
  let sending = false;

  // It tries until the server has it. Sending it twice does no harm.
  async function send(route, fields) {
    if (sending || performance.now() - shownAt < SETTLING) return;
    sending = true;
    main.firstChild.classList.add("saving");
    fill(status, "Saving…");
    for (;;) {
      try {
        return show(await ask(`study/${route}`, { body: { study: about.study, participant, ...fields }, signal: AbortSignal.timeout(15000) }), true);
      } catch (error) {
        if ([401, 404, 405, 409].includes(error.status)) {
          const cause = error.status === 401 ? "The study now asks for a password." : "This study is no longer running here.";
          const again = error.status === 401 ? h("button.primary", { onclick: () => location.reload() }, "Sign in") : h("button", { onclick: () => location.assign(location.pathname) }, "Open the current page");
          return page(h("h1", {}, "Your last answer was not saved"), h("p", { role: "alert" }, `${cause} Your earlier answers are safe.`), again);
        }
        fill(status, h("span.error", {}, `Not saved yet. ${error.message} Trying again…`));
        await new Promise((resume) => setTimeout(resume, 1500));
      }
    }
  }

  const answer = (position) => send("answer", { question, position, seconds: (performance.now() - shownAt) / 1000 });
  const undo = () => answered && send("undo", { answered });
  const undoButton = h("button", { disabled: !answered, onclick: undo }, "Undo");
  const count = h("p.soft.count", {}, `${participant}: ${answered} of ${total} answered`);
  if (question === null) {
    page(h("h1", {}, "That was the last one. Thank you!"), count, h("div.line", {}, undoButton, h("button.primary", { onclick: handOver }, "Next participant"), status));
    return;
  }
  // New buttons each time, so that none stays focused or highlighted.
  const options = view.options.map((src, position) =>
    h("button", { "aria-label": `Option ${position + 1}`, onclick: (event) => event.detail < 2 && answer(position) }, h("img", { src, alt: "" }), h("span", {}, position + 1)),
  );
  const title = view.query ? "Which is most like the framed one?" : "Which is the odd one out?";
  const query = view.query && h("div.query", {}, h("img", { src: view.query, alt: "The picture to compare with" }), h("span", {}, "Like this"));
  fill(
    main,
    h(
      "div.study",
      {},
      h("div.top", {}, h("h1", {}, title), count, h("progress", { "aria-label": "Progress", max: total, value: answered })),
      h("div.board", {}, query, h("div.options", {}, options)),
      h("div.line.controls", {}, h("button", { onclick: () => answer(null) }, "Can't tell"), undoButton, h("button", { onclick: handOver }, "Hand over"), status),
    ),
  );
  keys = { 0: () => answer(null), u: undo, ...Object.fromEntries(options.map((_, position) => [position + 1, () => answer(position)])) };
  arrange();
}

addEventListener("resize", arrange);
addEventListener("keydown", (event) => {
  if (!(event.repeat || event.ctrlKey || event.metaKey || event.altKey)) keys[event.key.toLowerCase()]?.();
});

page(waiting("Loading…"));
try {
  about = await ask("study");
  const id = new URLSearchParams(location.search).get(about.id_parameter)?.trim() || null;
  // A reload goes on at once. Someone who arrives by a link first reads the task.
  if (id && history.state?.study === about.study) show(await ask("study/join", { body: { study: about.study, participant: id, returning: true } }));
  else welcome(history.state?.study ? null : id);
} catch (error) {
  page(failure(error));
}
