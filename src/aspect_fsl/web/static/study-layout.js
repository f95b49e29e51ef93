// The arrangement of a question that gives the largest pictures, with every label outside them.

// In pixels, as in study.css. A frame is that of the query, or the border of an option.
const GAP = 6;
const QUERY_GAP = 14;
const LABEL = 18;
const QUERY_FRAME = 3;
const OPTION_FRAME = 1;
const LARGEST = 384;

/** @type {ResizeObserver | undefined} */
let observer;

/**
 * @param {HTMLElement} board
 * @param {number} count
 * @param {boolean} hasQuery
 */
function arrange(board, count, hasQuery) {
  const { clientWidth: width, clientHeight: height } = board;
  const [queryWidth, queryHeight] = [2 * QUERY_FRAME, 2 * QUERY_FRAME + LABEL];
  let best = { side: 0, columns: count, beside: false, numbersLeft: false };
  for (const columns of [1, 2, 3, 6].map((each) => Math.min(each, count))) {
    const rows = Math.ceil(count / columns);
    for (const beside of [false, true]) {
      for (const numbersLeft of [false, true]) {
        // What the options take besides their pictures.
        const across = columns * (2 * OPTION_FRAME + GAP + (numbersLeft ? LABEL : 0)) - GAP;
        const down = rows * (2 * OPTION_FRAME + GAP + (numbersLeft ? 0 : LABEL)) - GAP;
        const limits = [LARGEST, (width - across) / columns, (height - down) / rows];
        if (hasQuery && beside) {
          const shared = (width - across - QUERY_GAP - queryWidth) / (columns + 1);
          limits.push(shared, height - queryHeight);
        } else if (hasQuery) {
          limits.push((height - down - QUERY_GAP - queryHeight) / (rows + 1), width - queryWidth);
        }
        const side = Math.floor(Math.min(...limits));
        if (side > best.side) best = { side, columns, beside, numbersLeft };
      }
    }
  }
  board.classList.toggle("beside", best.beside);
  board.classList.toggle("numbers-left", best.numbersLeft);
  board.style.setProperty("--columns", String(best.columns));
  board.style.setProperty("--side", `${best.side}px`);
}

/**
 * Now, and when the window or a long message changes the board's size.
 * @param {HTMLElement} board
 * @param {number} count Of options.
 * @param {boolean} hasQuery
 */
export function keepArranged(board, count, hasQuery) {
  arrange(board, count, hasQuery);
  observer?.disconnect();
  observer = new ResizeObserver(() => arrange(board, count, hasQuery));
  observer.observe(board);
}
