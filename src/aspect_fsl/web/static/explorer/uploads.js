// Pictures that are dropped in, or chosen from the disk.
import { ask, h } from "../dom.js";
import { detail } from "./drawing.js";
import { complain } from "./notices.js";

/** @import {Picture} from "./state.js" */
/** @typedef {(pictures: Picture[]) => void} Take */

export const uploading = detail(0);
// So that they count in the order in which they were dropped.
let queue = Promise.resolve();

/** @type {(files: File[], take: Take) => Promise<void>} */
async function send(files, take) {
  const [pictures, refusals] = [/** @type {Picture[]} */ ([]), /** @type {string[]} */ ([])];
  for (const file of files) {
    try {
      pictures.push(await ask("explorer/uploads", { body: file }));
    } catch (error) {
      const { message } = Object(error);
      const cause = /not an image/.test(message) ? "it is not a picture. Try a JPEG, PNG, WebP or HEIC file." : message;
      refusals.push(`Cannot use ${file.name}: ${cause}`);
    }
  }
  if (pictures.length) take(pictures);
  if (refusals.length) complain([...refusals, pictures.length ? "The rest were taken." : ""].join(" "));
}

/** @type {(files: File[], take: Take) => void} */
function upload(files, take) {
  uploading.set(uploading.get() + 1);
  queue = queue
    .then(() => send(files, take))
    .catch(complain)
    .finally(() => uploading.set(uploading.get() - 1));
}

/** @type {(label: string, take: Take, multiple?: boolean) => HTMLElement} */
export function fileButton(label, take, multiple = false) {
  /** @param {{target: HTMLInputElement}} event */
  function onchange({ target }) {
    upload([...(target.files ?? [])], take);
    target.value = "";
  }
  /** @param {{currentTarget: HTMLElement}} event */
  const onclick = ({ currentTarget }) => currentTarget.parentElement?.querySelector("input")?.click();
  const input = h("input", { type: "file", hidden: true, multiple, onchange });
  return h("span.file", { key: label }, h("button", { type: "button", onclick }, label), input);
}

/**
 * The attributes of an element that takes drops of one type.
 * @param {string} type
 * @param {(data: DataTransfer) => void} take
 */
export function dropping(type, take) {
  /** @param {DragEvent & {currentTarget: HTMLElement, dataTransfer: DataTransfer}} event */
  function handle(event) {
    if (!event.dataTransfer.types.includes(type)) return;
    event.preventDefault();
    event.stopPropagation();
    event.currentTarget.toggleAttribute("data-over", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer);
  }
  return { ondragover: handle, ondragleave: handle, ondrop: handle };
}

/** @param {Take} take */
export const takingFiles = (take) => dropping("Files", (data) => upload([...data.files], take));
