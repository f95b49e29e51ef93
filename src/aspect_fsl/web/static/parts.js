// What several views are made of. A picture is a file name of the index, or {upload}.
import { ask, failure, fill, h, waiting } from "./dom.js";

// A byte of a name that is not UTF-8 arrives as a lone surrogate.
export const inPath = (name) =>
  [...name].map((each) => (/^[\udc80-\udcff]$/.test(each) ? `%${(each.charCodeAt(0) - 0xdc00).toString(16)}` : encodeURIComponent(each))).join("");
export const nameOf = (picture) => (typeof picture === "string" ? picture.split("/").pop() : "your picture");

export function image(picture, size = "small") {
  const src = typeof picture === "string" ? `thumbnails/${inPath(picture)}?size=${size}` : `explorer/uploads/${encodeURIComponent(picture.upload)}`;
  const onerror = ({ target }) => (target.alt = `${nameOf(picture)} (file missing)`);
  return h("img", { src, alt: nameOf(picture), loading: "lazy", draggable: "false", onerror });
}

export const tile = (picture, href, ...below) =>
  h("div.tile", {}, h(href ? "a.picture" : "div.picture", { href, title: typeof picture === "string" && picture }, image(picture)), below);

export function removable(picture, onclick, ...below) {
  return tile(picture, null, h("button.remove", { "aria-label": `Remove ${nameOf(picture)}`, onclick }, "×"), below);
}

export const empty = (...content) => h("div.stack.empty", {}, content);

export function field(label, placeholder, action, value, submit) {
  const input = h("input", { "aria-label": label, placeholder, value, "data-focus": label });
  const onsubmit = (event) => (event.preventDefault(), submit(input.value.trim()));
  return h("form.field", { onsubmit }, input, h("button", {}, action));
}

let toastTimer;
export function toast(content, seconds = 8) {
  const element = fill(document.querySelector("#toast"), content);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), seconds * 1000);
}

// Fills the element when the work ends, unless the view has moved on.
export async function later(element, signal, work, text) {
  element.setAttribute("aria-busy", "true");
  element.querySelector(":scope > .waiting")?.remove();
  if (text) element.prepend(waiting(text));
  const content = await work().catch(failure);
  if (signal.aborted) return;
  const focused = element.contains(document.activeElement) && document.activeElement;
  const place = focused && [...element.querySelectorAll("a, button, select")].indexOf(focused);
  fill(element, content).removeAttribute("aria-busy");
  if (focused) element.querySelectorAll("a, button, select")[place]?.focus({ preventScroll: true });
}

async function upload(files, take) {
  const pictures = [];
  for (const file of files) {
    toast(waiting(`Reading ${file.name}…`), 600);
    try {
      pictures.push(await ask("explorer/uploads", { body: file }));
    } catch (error) {
      const cause = /not an image/.test(error.message) ? "it is not a picture. Try a JPEG, PNG, WebP or HEIC file." : error.message;
      return toast(failure(new Error(`Cannot use ${file.name}: ${cause}`)), 15);
    }
  }
  toast("");
  if (pictures.length) take(pictures);
}

export function fileButton(label, take, multiple = false) {
  const onchange = () => (upload([...input.files], take), (input.value = ""));
  const input = h("input", { type: "file", hidden: true, multiple, onchange });
  return h("span", {}, h("button", { type: "button", onclick: () => input.click() }, label), input);
}

export function takesFiles(element, take) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  const handle = (over, action) => (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    event.stopPropagation();
    element.classList.toggle("over", over);
    action?.(event);
  };
  element.addEventListener("dragover", handle(true));
  element.addEventListener("dragleave", handle(false));
  element.addEventListener("drop", handle(false, (event) => upload([...event.dataTransfer.files], take)));
  return element;
}
