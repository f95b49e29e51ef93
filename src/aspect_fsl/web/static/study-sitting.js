// One participant's time at the page: each choice is sent until the server has ruled on it.
import { ask, fill, h, waiting } from "./dom.js";
import { page, showTurn } from "./study-screens.js";
import { forget, remember } from "./study-tab.js";

/** @import { About, View } from "./study.js" */
/** @import { Change } from "./study-screens.js" */
/** @import { Opening } from "./study-tab.js" */

// In milliseconds.
const PATIENCE = 15_000;
const PAUSE = 1500;
// The statuses that sending again cannot change.
const FINAL = [401, 404, 405, 409];
const OUTCOMES = {
  answer: ["Saved", "That answer was not saved: your answers had changed in another window."],
  undo: ["Undone", "Your answers had changed in another window. This is where you are now."],
};

/** @param {string} text */
const alarm = (text) => h("span.error", {}, text);

/**
 * Sending a change twice does no harm, since it names the revision that it applies to.
 * @param {Change["route"]} route
 * @param {object} body
 * @param {HTMLElement} status
 * @returns {Promise<View | { refused: number, isCertain: boolean }>}
 */
async function deliver(route, body, status) {
  fill(status, "Saving…");
  for (let attempt = 1; ; attempt++) {
    try {
      return await ask(`study/${route}`, { body, signal: AbortSignal.timeout(PATIENCE) });
    } catch (error) {
      const { message, status: code = 0 } = /** @type {Error & { status?: number }} */ (error);
      // An earlier attempt may have arrived, and only its reply been lost.
      if (FINAL.includes(code)) return { refused: code, isCertain: attempt === 1 };
      fill(status, alarm(`Not saved yet. ${message} Trying again…`));
      await new Promise((resume) => setTimeout(resume, PAUSE));
    }
  }
}

/**
 * @param {string} title
 * @param {number} code
 * @returns {Promise<never>} The only way on is to load a page.
 */
function stop(title, code) {
  const [cause, label, onclick] =
    code === 401
      ? ["The study that runs here now asks for a password, or for its own link.", "Sign in", () => location.reload()]
      : ["This study is no longer running here.", "Open the current page", startOver];
  page(
    h("h1", {}, title),
    h("p", { role: "alert" }, `${cause} Earlier answers are safe.`),
    h("button.primary", { onclick }, label),
  );
  return new Promise(() => {});
}

function startOver() {
  forget();
  location.reload();
}

/**
 * When the participant leaves: here, in another of their tabs, or by leaving the page.
 * @param {About} about
 * @param {string} participant
 */
function watchLeaving(about, participant) {
  const tabs = new BroadcastChannel(JSON.stringify([about.study, participant]));
  /** @type {(next: Opening) => void} */
  let resolve;
  /** @type {Promise<{ next: Opening }>} */
  const left = new Promise((done) => {
    resolve = (next) => done({ next });
  });

  /** @param {Opening} next */
  function leave(next) {
    // At once, so that a reload does not bring the next person into this record.
    forget(next.id ? location.search : "");
    tabs.close();
    removeEventListener("pageshow", onReturn);
    resolve(next);
  }
  /** @param {PageTransitionEvent} event */
  function onReturn(event) {
    if (event.persisted) leave({ id: participant });
  }
  function handOver() {
    tabs.postMessage("left");
    leave({});
  }
  tabs.onmessage = () => leave({});
  addEventListener("pageshow", onReturn);
  return { left, handOver };
}

/**
 * @param {About} about
 * @param {View} first
 * @param {string} [greeting]
 * @returns {Promise<Opening>} When they have left, and nothing of theirs is still on its way.
 */
export async function sit(about, first, greeting) {
  const { participant } = first;
  remember(about, participant);
  const { left, handOver } = watchLeaving(about, participant);
  const status = h("p.soft", { role: "status" }, greeting);
  for (let view = first; ; ) {
    const change = await Promise.race([left, showTurn(view, status, handOver)]);
    if ("next" in change) return change.next;
    const { route, ...fields } = change;
    const body = { study: about.study, participant, revision: view.revision, ...fields };
    const delivery = deliver(route, body, status);
    const sooner = await Promise.race([left, delivery]);
    const next = "next" in sooner && sooner.next;
    const what = `${next ? `${participant}'s` : "Your"} last ${route}`;
    if (next) page(h("h1", {}, "One moment"), waiting(`${what} is still on its way.`), status);
    const reply = await delivery;
    if ("refused" in reply) {
      return stop(`${what} ${reply.isCertain ? "was not" : "may not be"} saved`, reply.refused);
    }
    if (next) return reply.saved ? next : { ...next, warning: `${what} was not saved.` };
    const [success, miss] = OUTCOMES[route];
    fill(status, reply.saved ? success : alarm(miss));
    view = reply;
  }
}
