// The end of what an issue's agent has printed on this machine, followed live.

import { h, useLayoutEffect, useRef } from "./host.js";
import { usePolled } from "./polling.js";

/** @param {{ issue: string, queue: string | null }} props */
export function Transcript({ issue, queue }) {
  const { answer: latest } = usePolled("transcript", { issue, queue }, 1);
  const box = useRef(/** @type {HTMLPreElement | null} */ (null));
  // Who scrolls up is reading, and is left there.
  const isAtEnd = useRef(true);
  // A long transcript loses its start as it grows, which would slide the text under a reader's eyes.
  const shown = useRef(latest);
  if (isAtEnd.current || !latest?.is_cut) shown.current = latest;
  const answer = shown.current;
  useLayoutEffect(() => {
    if (box.current && isAtEnd.current) box.current.scrollTop = box.current.scrollHeight;
  });

  if (!answer) return null;
  if (answer.text === null) {
    return h("p", { className: "hi-quiet" }, "This machine has none. A transcript stays where its agent ran.");
  }
  /** @param {React.UIEvent<HTMLElement>} event */
  function onScroll({ currentTarget: { scrollTop, scrollHeight, clientHeight } }) {
    isAtEnd.current = scrollHeight - scrollTop - clientHeight < 20;
  }
  const start = answer.is_cut ? "[`hermes issues logs` shows what came before.]\n" : "";
  const props = {
    ref: box,
    role: "log",
    "aria-label": "Output",
    "aria-live": /** @type {const} */ ("off"),
    tabIndex: 0,
  };
  return h("pre", { ...props, onScroll }, start + answer.text.trimStart());
}
