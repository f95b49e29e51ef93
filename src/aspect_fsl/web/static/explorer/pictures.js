// A picture on the page.
import { h } from "../dom.js";
import { pageKey } from "../login.js";
import { button } from "./controls.js";
import { openDialog } from "./notices.js";

/** @import {Attributes, Children} from "../dom.js" */
/** @import {Box, Picture} from "./state.js" */

/**
 * A byte of a name that is not UTF-8 arrives as a lone surrogate.
 * @param {string} name
 */
export const inPath = (name) =>
  [...name]
    .map((each) => (each.isWellFormed() ? encodeURIComponent(each) : `%${(each.charCodeAt(0) % 256).toString(16)}`))
    .join("");
/** @param {Picture} picture */
export const nameOf = (picture) => (typeof picture === "string" ? (picture.split("/").pop() ?? "") : "your picture");
/** @param {Picture} picture */
export const keyOf = (picture) => JSON.stringify(picture);

/**
 * @param {Picture} picture
 * @param {"small" | "large"} size
 */
export function image(picture, size = "small") {
  const isNamed = typeof picture === "string";
  const key = pageKey();
  const path = isNamed ? `thumbnails/${inPath(picture)}` : `explorer/uploads/${encodeURIComponent(picture.upload)}`;
  const src = `${path}?${new URLSearchParams({ ...(isNamed && { size }), ...(key && { page_key: key }) })}`;
  /** @param {{target: HTMLImageElement}} event */
  function onerror({ target }) {
    target.alt = `${nameOf(picture)} (file missing)`;
  }
  /** @param {{target: HTMLImageElement}} event */
  const onload = ({ target }) =>
    target.parentElement?.style.setProperty("--ratio", `${target.naturalWidth / target.naturalHeight}`);
  return h("img", { key: src, loading: "lazy", src, alt: nameOf(picture), draggable: "false", onerror, onload });
}

/** @param {Box} box */
function outline([left, top, right, bottom]) {
  const inset = [top, 1 - right, 1 - bottom, left].map((each) => `${100 * each}%`).join(" ");
  return h("span.box", { style: { inset } });
}

/**
 * An element of just the picture's shape, so that a box lies where it should.
 * @param {Picture} picture
 * @param {{box?: Box | null, boxes?: Box[], size?: "small" | "large"}} options
 * @param {Attributes} attributes
 */
export const framed = (picture, { box, boxes = box ? [box] : [], size } = {}, attributes = {}) =>
  h(
    "span.frame",
    { key: keyOf(picture), ...attributes },
    image(picture, size),
    boxes.map((each) => outline(each)),
  );

/** @type {(picture: Picture, remove: () => void, ...below: Children) => HTMLElement} */
export const removable = (picture, remove, ...below) =>
  h(
    "div.tile",
    { key: keyOf(picture) },
    h("div.picture", { title: nameOf(picture) }, framed(picture)),
    button("×", remove, { class: "remove", "aria-label": `Remove ${nameOf(picture)}` }),
    below,
  );

/** @type {(title: string, pictures: Picture[]) => void} */
export function enlarge(title, pictures) {
  /** @param {Picture} each */
  const figure = (each) => h("figure", {}, image(each, "large"), pictures.length > 1 && h("p.soft", {}, `${each}`));
  openDialog(title, () => h("div.enlarged", {}, pictures.map(figure)));
}
