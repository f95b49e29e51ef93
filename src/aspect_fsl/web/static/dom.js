// Making elements, bringing a page up to date in place, and asking the server.
import { pageKey } from "./login.js";

/** @typedef {Node | string | number | boolean | null | undefined} Item */
/** @typedef {Item | Children} Content */
/** @typedef {Content[]} Children */
/** @typedef {{[name: `on${string}`]: ((event: any) => unknown) | false | undefined, [name: string]: any}} Attributes */

/** @type {WeakMap<EventTarget, Attributes>} */
const declared = new WeakMap();

/** @param {Event} event */
function handle(event) {
  const handler = event.currentTarget && declared.get(event.currentTarget)?.[`on${event.type}`];
  if (handler) handler(event);
}

/**
 * Setting the text that is there already would end a word that is being composed.
 * @type {(input: HTMLElement, text?: string | number) => unknown}
 */
const setText = (input, text = "") => Reflect.get(input, "value") === `${text}` || Reflect.set(input, "value", text);

/**
 * It touches only what is declared otherwise than before, so what the user typed or opened stays.
 * @param {HTMLElement} element
 * @param {Attributes} attributes
 */
function declare(element, attributes) {
  const before = declared.get(element) ?? {};
  declared.set(element, attributes);
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    // A click changes these too, and may not be granted.
    if (name === "checked" || name === "selected") Reflect.set(element, name, Boolean(value));
    else if (name === "key" || value === before[name]) continue;
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), handle);
    else if (name === "value" && element.matches("input, textarea")) setText(element, value);
    else if (name === "style") {
      // The page's policy forbids the attribute.
      for (const key of Object.keys({ ...before.style, ...value })) element.style.setProperty(key, value?.[key] ?? "");
    } else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

/**
 * An element. Strings among the children stay text.
 * @param {string} tag With any classes, as in `p.soft`.
 * @param {Attributes} attributes A `key` tells `update` which element of a list this is.
 * @param {Children} children
 * @returns {any}
 */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  declare(element, { ...attributes, class: [...classes, attributes.class].filter(Boolean).join(" ") || null });
  return fill(element, ...children);
}

/** @param {Children} children */
function nodes(children) {
  const items = /** @type {Item[]} */ (/** @type {unknown[]} */ (children).flat(Infinity));
  return items.filter((each) => each || each === 0).map((each) => (each instanceof Node ? each : new Text(`${each}`)));
}

/**
 * @template {Element} Kind
 * @param {Kind} element
 * @param {Children} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
  return element;
}

/** @param {Node} node */
const kindOf = (node) => `${node.nodeName} ${declared.get(node)?.key ?? declared.get(node)?.class?.split(" ")[0]}`;

/**
 * As `fill`, but the elements that are there stay, and with them the focus and the scroll.
 * An element stands for the next one with its tag and its key, or else its first class.
 * @param {Element} element
 * @param {Children} children
 */
export function update(element, ...children) {
  const old = Map.groupBy([...element.childNodes], kindOf);
  const pairs = nodes(children).map((fresh) => ({ fresh, kept: old.get(kindOf(fresh))?.shift() }));
  for (const node of [...old.values()].flat()) node.remove();
  let next = element.firstChild;
  for (const { fresh, kept } of pairs) {
    if (kept === next) next = next.nextSibling;
    else element.insertBefore(kept ?? fresh, next);
    if (kept instanceof HTMLElement) {
      update(kept, [...fresh.childNodes]);
      declare(kept, declared.get(fresh) ?? {});
    } else if (kept && kept.nodeValue !== fresh.nodeValue) kept.nodeValue = fresh.nodeValue;
  }
}

/** @param {string} text */
export const waiting = (text) => h("p.waiting", { role: "status" }, text);
/** @param {{message: string}} error */
export const failure = (error) => h("p.error", { role: "alert" }, error.message);
/** @type {(count: number, thing: string) => string} */
export const counted = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;

/** @typedef {{body?: unknown, method?: string, signal?: AbortSignal, key?: string}} Asking */

/**
 * The response of one of the server's routes. A refusal throws, with the server's words and its `status`.
 * @param {string} path
 * @param {Asking} asking
 */
export async function send(path, { body, method = body ? "POST" : "GET", signal, key } = {}) {
  const raw = body instanceof Blob;
  // Behind a proxy that changes the Host, this tells the server that the request is from its own page.
  const headers = new Headers({ "X-Requested-With": "aspect-fsl" });
  if (body && !raw) headers.set("Content-Type", "application/json");
  if (key) headers.set("X-Study-Key", key);
  headers.set("X-Page-Key", pageKey() ?? "");
  // The page's own address may hold a password, which fetch refuses.
  const address = new URL(path, location.origin + location.pathname);
  const request = { method, signal, headers, body: raw ? body : JSON.stringify(body) };
  const answer = await fetch(address, request).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Is it still running?");
  });
  if (answer.ok) return answer;
  if (answer.status === 401) dispatchEvent(new Event("signedout"));
  throw refusal(answer, (await answer.json().catch(() => null))?.detail);
}

/** @type {(answer: Response, detail?: string) => Error} */
const refusal = ({ status }, detail) =>
  Object.assign(new Error(detail ?? `The server failed (${status}).`), { status });

/**
 * As `send`, for an answer in JSON.
 * @param {string} path
 * @param {Asking} asking
 * @returns {Promise<any>}
 */
export async function ask(path, asking = {}) {
  const answer = await send(path, asking);
  const content = await answer.json().catch(() => null);
  asking.signal?.throwIfAborted();
  if (content) return content;
  throw refusal(answer);
}
