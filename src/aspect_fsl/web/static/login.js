// The key that the server gives a page when it signs in. It moves from the address into local storage.

const STORED = `page key ${location.pathname.replace(/[^/]*$/, "")}`;
const address = new URL(location.href);
const given = address.searchParams.get("page_key");

if (given) {
  address.searchParams.delete("page_key");
  history.replaceState(history.state, "", `${address.pathname}${address.search}${address.hash}`);
  try {
    localStorage.setItem(STORED, given);
  } catch {
    // With no storage, the key lasts until a reload.
  }
}

/** Read each time, so that a tab goes on when another has signed in after a restart. */
export function pageKey() {
  try {
    return localStorage.getItem(STORED) ?? given;
  } catch {
    return given;
  }
}
