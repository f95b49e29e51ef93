// When the page is drawn. Whatever changes something calls `redraw`, and nothing else touches the page.

let draw = () => {};
let isDue = false;

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    keepingFocus(draw);
  });
}

/** @param {() => void} page */
export function drawWith(page) {
  draw = page;
  redraw();
}

/** @type {(parent?: Element | null) => HTMLElement[]} */
const controls = (parent) =>
  /** @type {HTMLElement[]} */ ([...(parent?.querySelectorAll("a, button, input, select") ?? [])]);

/**
 * Gives what finds the same control of the picture that then lies in this one's place.
 * @param {HTMLElement} focused
 */
function heirOf(focused) {
  const tile = focused.closest(".tile");
  const list = tile?.parentElement;
  if (!list) return null;
  const [place, role] = [[...list.children].indexOf(tile), controls(tile).indexOf(focused)];
  return () => controls(tile.isConnected ? tile : list.children[Math.min(place, list.children.length - 1)])[role];
}

/** @type {ReturnType<typeof heirOf>} */
let lastPicture = null;

/**
 * If what had the focus is gone, such as a hit that was marked, what took its place gets it. From the
 * selection's buttons it goes back to the pictures.
 * @param {() => void} change
 */
function keepingFocus(change) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const around = focused.closest("section");
  lastPicture = heirOf(focused) ?? (focused.closest("main, header") ? null : lastPicture);
  change();
  if (focused === document.body || document.activeElement !== document.body) return;
  const choices = [focused, lastPicture?.(), controls(around)[0], document.querySelector("main")];
  choices.find((each) => each?.isConnected)?.focus({ preventScroll: true });
}

/**
 * A detail of the page that is no step, such as which menu is open.
 * @template Value
 * @param {Value} value
 */
export function detail(value) {
  return {
    get: () => value,
    /** @param {Value} next */
    set(next) {
      value = next;
      redraw();
    },
  };
}
