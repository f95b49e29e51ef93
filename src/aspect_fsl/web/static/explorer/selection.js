// What can be done with the pictures that are selected.
import { ask, counted, h, send } from "../dom.js";
import { collection } from "./collection.js";
import { button } from "./controls.js";
import { detail } from "./drawing.js";
import { openLabelling } from "./labelling.js";
import { complain, openDialog, tell } from "./notices.js";
import { removable } from "./pictures.js";
import { now, step } from "./steps.js";
import { select } from "./tiles.js";

/** @import {Content} from "../dom.js" */
/** @import {State} from "./state.js" */

const packing = detail(false);

/**
 * Have the browser save a route's answer as a file. Gives the server's warnings.
 * @type {(path: string, body: object, name: string) => Promise<string[]>}
 */
export async function download(path, body, name) {
  const answer = await send(path, { body });
  const href = URL.createObjectURL(await answer.blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return JSON.parse(answer.headers.get("X-Warnings") ?? "[]");
}

async function zip() {
  const pictures = now().selected;
  packing.set(true);
  try {
    const warnings = await download("files", { pictures }, "pictures.zip");
    tell([`pictures.zip has copies of ${counted(pictures.length, "picture")}.`, ...warnings].join(" "));
  } catch (error) {
    complain(error);
  }
  packing.set(false);
}

async function copyPaths() {
  const { paths } = await ask("explorer/paths", { body: { pictures: now().selected } });
  const value = paths.join("\n");
  try {
    await navigator.clipboard.writeText(value);
    tell(`Copied ${counted(paths.length, "path")}, one to a line.`);
  } catch {
    // A page from another machine has no clipboard without HTTPS.
    const onfocus = (/** @type {{target: HTMLTextAreaElement}} */ { target }) => target.select();
    const box = { value, readonly: true, autofocus: true, rows: 10, "aria-label": "Paths", onfocus };
    openDialog("Copy these paths", () => h("textarea", box));
  }
}

function review() {
  const minis = () => now().selected.map((name) => removable(name, () => select([name], false)));
  openDialog("Selected pictures", () => h("div.minis.wide", {}, minis()));
}

/** @type {(state: State, first?: Content) => Content} */
export const selectionBar = ({ selected }, first) =>
  selected.length > 0 && [
    button(`${selected.length.toLocaleString("en")} selected`, review, {
      key: "count",
      class: "quiet count",
      title: "Show them",
    }),
    collection.writable && [
      first || button("Label…", openLabelling),
      button(packing.get() ? "Packing…" : "Download as a zip", () => packing.get() || zip(), { key: "zip" }),
    ],
    button("Copy paths", () => copyPaths().catch(complain)),
    button("Clear", () => step({ selected: [] }), { "aria-label": "Clear the selection" }),
    h("span.soft.keys", {}, "Press B to get here."),
  ];
