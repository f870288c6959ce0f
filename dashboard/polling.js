// Asks the library again and again, for as long as somebody can see the page.

/** @import { Failure, Pages } from "./answers.js" */
import { fetchJSON, useEffect, useState } from "./host.js";

const ROUTES = "/api/plugins/hermes-issue-orchestrator";

/** @type {Failure} */
const NO_ANSWER = {
  code: "no_dashboard",
  error: "The dashboard does not answer",
  hint: "Start `hermes dashboard` again. It also needs a restart after the plugin was installed.",
};

/**
 * With both, `answer` is the last one that came before the dashboard fell silent.
 * @template T
 * @typedef {{ answer?: T, failure?: Failure }} Polled
 */

/**
 * @template {keyof Pages} Page
 * @param {Page} page
 * @param {Record<string, string | null>} parameters
 * @param {number} seconds between two questions
 * @returns {Polled<Pages[Page]>}
 */
export function usePolled(page, parameters, seconds) {
  const [polled, setPolled] = useState(/** @type {Polled<Pages[Page]>} */ ({}));
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    if (value !== null) query.set(name, value);
  }
  const address = `${ROUTES}/${page}?${query}`;

  useEffect(() => {
    let isWanted = true;
    let isAsking = false;
    let isFirst = true;
    let timer = 0;

    async function ask() {
      clearTimeout(timer);
      if (isAsking || document.hidden) return;
      isAsking = true;
      const reply = await fetchJSON(`${address}&first=${isFirst}`).catch(() => null);
      isAsking = false;
      if (!isWanted) return;
      setPolled((last) => withReply(last, reply));
      // The first answer comes at once and may be old, so the second question follows on its heels.
      timer = setTimeout(ask, isFirst ? 0 : seconds * 1000);
      isFirst = false;
    }

    ask();
    document.addEventListener("visibilitychange", ask);
    return () => {
      isWanted = false;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", ask);
    };
  }, [address, seconds]);
  return polled;
}

/**
 * @template T
 * @param {Polled<T>} last
 * @param {unknown} reply
 * @returns {Polled<T>}
 */
function withReply(last, reply) {
  if (reply === null) return { answer: last.answer, failure: NO_ANSWER };
  const { ok } = /** @type {{ ok: boolean }} */ (reply);
  return ok ? { answer: /** @type {T} */ (reply) } : { failure: /** @type {Failure} */ (reply) };
}
