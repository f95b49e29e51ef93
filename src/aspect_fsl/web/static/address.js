// The address holds the whole state, so that Back, reload and a shared link work.
const EMPTY = {
  view: "browse", query: null, text: "", aspect: {}, values: [], examples: [], like: [], dislike: [],
  where: {}, candidates: [], picking: "", by: "", most: 0,
};

export function current() {
  const state = structuredClone(EMPTY);
  for (const [key, text] of new URLSearchParams(location.hash.slice(1))) {
    if (!Object.hasOwn(EMPTY, key)) continue;
    try {
      const value = typeof EMPTY[key] === "string" ? text : JSON.parse(text);
      const fits = typeof value === typeof EMPTY[key] && Array.isArray(value) === Array.isArray(EMPTY[key]);
      if (key === "query" || (fits && value !== null)) state[key] = value;
    } catch {
      // A link that was cut short opens without that part.
    }
  }
  return state;
}

export function link(state) {
  const parts = Object.keys(EMPTY)
    .filter((key) => key in state && JSON.stringify(state[key]) !== JSON.stringify(EMPTY[key]))
    .map((key) => [key, typeof EMPTY[key] === "string" ? state[key] : JSON.stringify(state[key])]);
  return `#${new URLSearchParams(parts)}`;
}

// A link to another view. The filters go along.
export const linkTo = (state) => link({ where: current().where, ...state });

// Take a step that Undo and Back take back.
export function change(changes) {
  const target = link({ ...current(), ...changes });
  if (target === (location.hash || "#")) return;
  history.pushState({ step: true }, "", target);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export const canUndo = () => Boolean(history.state?.step);
export const same = (first, second) => JSON.stringify(first) === JSON.stringify(second);
export const without = (list, item) => list.filter((each) => !same(each, item));
