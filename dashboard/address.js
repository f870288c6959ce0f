// The page's address holds all that a person has chosen, so that reload and Back work.

import { h, useSyncExternalStore } from "./host.js";

/** @typedef {{ queue: string | null, window: string | null, issue: string | null, cards: string | null }} Address */

const CHANGED = "hermes-issues-address";

/** @param {() => void} onChange */
function subscribe(onChange) {
  // Hermes's own links change the address and tell nobody.
  const afterClick = () => setTimeout(onChange);
  window.addEventListener("click", afterClick);
  window.addEventListener("popstate", onChange);
  window.addEventListener(CHANGED, onChange);
  return () => {
    window.removeEventListener("click", afterClick);
    window.removeEventListener("popstate", onChange);
    window.removeEventListener(CHANGED, onChange);
  };
}

/** @returns {Address} */
export function useAddress() {
  const query = new URLSearchParams(useSyncExternalStore(subscribe, () => location.search));
  return {
    queue: query.get("queue"),
    window: query.get("window"),
    issue: query.get("issue"),
    cards: query.get("cards"),
  };
}

/** @param {Partial<Address>} change */
function addressWith(change) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(change)) {
    if (value === null) url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  return url.pathname + url.search;
}

/** @param {Partial<Address>} change */
export function goTo(change) {
  const opensIssue = Boolean(change.issue) && !new URLSearchParams(location.search).has("issue");
  history.pushState({ ...history.state, opensIssue }, "", addressWith(change));
  window.dispatchEvent(new Event(CHANGED));
}

/** Leaves the opened issue in such a way that Back does not open it again. */
export function closeIssue() {
  if (history.state?.opensIssue) return history.back();
  history.replaceState(history.state, "", addressWith({ issue: null }));
  window.dispatchEvent(new Event(CHANGED));
}

/**
 * A link within the board.
 * @param {{ to: Partial<Address> } & React.ComponentProps<"a">} props
 */
export function Link({ to, ...rest }) {
  /** @param {React.MouseEvent} event */
  function onClick(event) {
    const wantsNewTab = event.metaKey || event.ctrlKey || event.shiftKey;
    if (wantsNewTab) return;
    event.preventDefault();
    goTo(to);
  }
  return h("a", { ...rest, href: addressWith(to), onClick });
}
