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

/**
 * If what had the focus is gone, such as a hit that was marked, what took its place gets it.
 * @param {() => void} change
 */
function keepingFocus(change) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const [tile, around] = [focused.closest(".tile"), focused.closest("section, main")];
  const list = tile?.parentElement;
  /** @type {(parent?: Element | null) => HTMLElement[]} */
  const controls = (parent) => [...(parent?.querySelectorAll("a, button, input, select") ?? [])].map(asHtml);
  const [place, role] = [[...(list?.children ?? [])].indexOf(tile ?? focused), controls(tile).indexOf(focused)];
  change();
  if (focused === document.body || document.activeElement !== document.body) return;
  const heir = list?.isConnected && list.children[Math.min(place, list.children.length - 1)];
  const choices = [
    focused,
    controls(heir || null)[role],
    ...controls(around).slice(0, 1),
    document.querySelector("main"),
  ];
  choices.find((each) => each?.isConnected)?.focus({ preventScroll: true });
}

/** @param {Element} element */
const asHtml = (element) => /** @type {HTMLElement} */ (element);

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
