// The second half of a double click would hit whatever the first has brought up.

// In milliseconds and pixels.
const DOUBLE_TAP = 400;
const SAME_PLACE = 30;

export function ignoreDoubleClicks() {
  let byTouch = false;
  /** @type {MouseEvent | undefined} */
  let last;
  addEventListener("pointerdown", (event) => {
    byTouch = event.pointerType !== "mouse";
  });
  /** @param {MouseEvent} event */
  function filter(event) {
    // A key's click has a count of 0.
    if (!(event.detail && event.target instanceof Element && event.target.closest("button"))) return;
    // Not every browser counts taps.
    const isSecondTap =
      byTouch &&
      last &&
      event.timeStamp - last.timeStamp < DOUBLE_TAP &&
      Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY) < SAME_PLACE;
    if (event.detail > 1 || isSecondTap) {
      event.stopPropagation();
      event.preventDefault();
    } else last = event;
  }
  addEventListener("click", filter, { capture: true });
}
