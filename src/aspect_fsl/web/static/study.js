// The page on which participants answer, one after another.
import { ask, failure, waiting } from "./dom.js";
import { ignoreDoubleClicks } from "./study-clicks.js";
import { enter } from "./study-entrance.js";
import { page } from "./study-screens.js";
import { sit } from "./study-sitting.js";
import { opening } from "./study-tab.js";

/**
 * @typedef {object} About
 * @property {string} study
 * @property {string} instruction
 * @property {number} length
 * @property {boolean} odd_one_out
 * @property {string} id_parameter
 */

/**
 * Where a participant is.
 * @typedef {object} View
 * @property {string} participant
 * @property {number} revision
 * @property {number} answered
 * @property {number} total
 * @property {number | null} question
 * @property {string[]} [options]
 * @property {string | null} [query]
 * @property {boolean} [saved] Whether the study's file holds the change that was sent.
 */

ignoreDoubleClicks();
page(waiting("Loading…"));
try {
  /** @type {About} */
  const about = await ask("study");
  // A sitting ends only when its last request has, so no reply can reach the next person's screen.
  for (let next = opening(about); ; ) {
    const { view, greeting } = await enter(about, next);
    next = await sit(about, view, greeting);
  }
} catch (error) {
  page(failure(/** @type {Error} */ (error)));
}
