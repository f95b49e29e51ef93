// An element. Strings among the children stay text.
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const waiting = (text) => h("p.waiting", { role: "status" }, text);
export const failure = (error) => h("p.error", { role: "alert" }, error.message);
export const counted = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;

// The answer of one of the server's routes. A refusal throws, with the server's words and its `status`.
export async function ask(path, { body, method = body ? "POST" : "GET", signal, key } = {}) {
  const raw = body instanceof Blob;
  // Behind a proxy that changes the Host, this tells the server that the request is from its own page.
  const headers = { "X-Requested-With": "aspect-fsl" };
  if (body && !raw) headers["Content-Type"] = "application/json";
  if (key) headers["X-Study-Key"] = key;
  let answer;
  try {
    // The page's own address may hold a password, which fetch refuses.
    const address = new URL(path, location.origin + location.pathname);
    answer = await fetch(address, { method, signal, headers, body: raw ? body : JSON.stringify(body) });
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Is it still running?");
  }
  const content = await answer.json().catch(() => null);
  signal?.throwIfAborted();
  if (answer.ok && content) return content;
  throw Object.assign(new Error(content?.detail ?? `The server failed (${answer.status}).`), { status: answer.status });
}
