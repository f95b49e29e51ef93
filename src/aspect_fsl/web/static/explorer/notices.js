// The message at the foot of the page, and the one dialog.
import { h, update } from "../dom.js";
import { detail } from "./drawing.js";

/** @import {Content} from "../dom.js" */
/** @typedef {{text: string, isError?: boolean, step?: object, action?: [string, () => void]}} Message */

const SECONDS = 12;
export const message = detail(/** @type {Message | null} */ (null));
const opened = detail(/** @type {{title: string, content: () => Content, closed?: () => void} | null} */ (null));
const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));

/**
 * @param {string} text
 * @param {object} [step] It offers to undo this, for as long as it is the last.
 * @param {Message["action"]} [action]
 */
export function tell(text, step, action) {
  const told = { text, step, action };
  message.set(told);
  setTimeout(() => message.get() === told && message.set(null), SECONDS * 1000);
}

/**
 * It stays until it is closed, or another comes.
 * @param {unknown} error
 */
export const complain = (error) => message.set({ text: Object(error).message ?? `${error}`, isError: true });

/**
 * @param {string} title
 * @param {() => Content} content It is drawn with the page.
 * @param {() => void} [closed]
 */
export function openDialog(title, content, closed) {
  closeDialog();
  opened.set({ title, content, closed });
}

export function closeDialog() {
  opened.get()?.closed?.();
  opened.set(null);
  // At once, so that the focus is back where it was before the page changes.
  dialog.close();
  dialog.replaceChildren();
}

/**
 * @param {string} title
 * @param {string} text
 * @param {string} yes
 * @returns {Promise<boolean>}
 */
export function confirmed(title, text, yes) {
  return new Promise((answer) => {
    const onclick = () => {
      answer(true);
      closeDialog();
    };
    const no = () => h("button", { onclick: closeDialog, autofocus: true }, "Cancel");
    const content = () => [h("p", {}, text), h("div.line", {}, h("button.primary", { onclick }, yes), no())];
    openDialog(title, content, () => answer(false));
  });
}

export function drawDialog() {
  const shown = opened.get();
  if (!shown) return;
  const close = h("button.quiet", { onclick: closeDialog, "aria-label": "Close" }, "×");
  update(dialog, h("div.stack", {}, h("div.line.spread.tight", {}, h("h2", {}, shown.title), close), shown.content()));
  dialog.ariaLabel = shown.title;
  if (!dialog.open) dialog.showModal();
}

// The event comes late, when another may be open.
dialog.addEventListener("close", () => dialog.open || closeDialog());
