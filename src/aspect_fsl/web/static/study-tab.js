// What a tab remembers of who is answering. It is kept out of the address, which people pass on.

/** @import { About } from "./study.js" */

/**
 * How the entrance begins.
 * @typedef {object} Opening
 * @property {string} [id] From a link, or of whoever used this tab last.
 * @property {boolean} [resumes] Whether they are known to be still here.
 * @property {string} [warning] About the participant before.
 */

// Opening a tab's own address again is a reload. With this mark, the study's address is another.
const MARK = "#answering";

/**
 * @param {About} about
 * @returns {Opening}
 */
export function opening(about) {
  const { study, participant } = history.state ?? {};
  const [load] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  // After Back, or in a restored tab, someone else may be sitting here.
  if (study === about.study && participant && load?.type === "reload") {
    return { id: participant, resumes: true };
  }
  forget(location.search);
  if (study === about.study && participant) return { id: participant };
  return { id: new URLSearchParams(location.search).get(about.id_parameter)?.trim() };
}

/**
 * @param {About} about
 * @param {string} participant
 */
export function remember(about, participant) {
  history.replaceState({ study: about.study, participant }, "", MARK);
}

/** Without `search`, the id of a link goes too. */
export function forget(search = "") {
  history.replaceState(null, "", `${location.pathname}${search}`);
}
