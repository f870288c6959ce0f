// Keeps a person's place through a reload: how far each part is scrolled, and which folds are open.

import { h, useLayoutEffect, useRef, useState } from "./host.js";

/** @param {string} name */
function keyOf(name) {
  return `hermes-issues ${name}`;
}

/**
 * Scrolls an element to where it was, once it has its content, and stores where it is scrolled to from then on.
 * @template {HTMLElement} Element
 * @param {string} name
 * @param {boolean} hasContent
 * @param {(element: Element) => HTMLElement | null} [scrollerOf] for an element that is scrolled by another
 */
export function useScrollPlace(name, hasContent, scrollerOf) {
  const element = useRef(/** @type {Element | null} */ (null));
  useLayoutEffect(() => {
    const scroller = element.current && scrollerOf ? scrollerOf(element.current) : element.current;
    if (!scroller || !hasContent) return;
    scroller.scrollTop = Number(sessionStorage.getItem(keyOf(name)));
    const store = () => sessionStorage.setItem(keyOf(name), String(scroller.scrollTop));
    scroller.addEventListener("scroll", store);
    return () => scroller.removeEventListener("scroll", store);
  }, [name, hasContent, scrollerOf]);
  return element;
}

/**
 * The element of Hermes's page that scrolls the board.
 * @param {HTMLElement} board
 */
export function pageScroller(board) {
  let around = board.parentElement;
  while (around && !["auto", "scroll"].includes(getComputedStyle(around).overflowY)) around = around.parentElement;
  return around;
}

/**
 * A `details` element that stays open or closed.
 * @param {{ name: string, summary: string, children?: React.ReactNode }} props
 */
export function Fold({ name, summary, children }) {
  const [open, setOpen] = useState(sessionStorage.getItem(keyOf(name)) === "true");
  /** @param {React.SyntheticEvent<HTMLDetailsElement>} event */
  function onToggle({ currentTarget }) {
    sessionStorage.setItem(keyOf(name), String(currentTarget.open));
    setOpen(currentTarget.open);
  }
  return h("details", { open, onToggle }, h("summary", null, summary), children);
}
