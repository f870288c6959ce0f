// Small parts that the whole board uses.

/** @import { Failure, Reading } from "./answers.js" */
import { Card, Fragment, h } from "./host.js";
import { age, sentence } from "./words.js";

/**
 * Text in which backticks mark code. Nothing else in it means anything.
 * @param {string} text
 */
export function prose(text) {
  const parts = text.split(/`([^`]+)`/);
  return parts.map((part, place) => h(place % 2 ? "code" : Fragment, { key: place }, part));
}

/**
 * Text of several paragraphs, in which lines of backticks mark blocks of code.
 * @param {string} text
 */
export function paragraphs(text) {
  // Each block gives two parts: its fence, and its code.
  const parts = text.split(/^(`{3,}).*\n([\s\S]*?)\n\1$/m);
  return parts.map((part, place) => {
    if (place % 3 === 2) return h("pre", { key: place, tabIndex: 0 }, part);
    const isWords = place % 3 === 0 && part.trim() !== "";
    return isWords && h("p", { key: place, dir: "auto" }, prose(part.trim()));
  });
}

/**
 * Why an issue is where it is, and what to do. The instruction is never cut.
 * @param {{ state: import("./answers.js").State }} props
 */
export function Why({ state }) {
  return h(
    Fragment,
    null,
    h("div", { className: "hi-why" }, paragraphs(state.reason ?? state.state)),
    state.fix && h("p", { className: "hi-fix" }, prose(state.fix)),
  );
}

/**
 * Its address is made by the library from the settings, never from an issue's text.
 * @param {{ url: string, children?: React.ReactNode }} props
 */
export function ForgeLink({ url, children }) {
  const arrow = h("span", { "aria-hidden": true }, "\u00a0↗");
  return h("a", { className: "hi-link", href: url, target: "_blank", rel: "noreferrer" }, children, arrow);
}

/**
 * Each kind has a shape of its own, and a word stands beside it.
 * @param {"good" | "busy" | "warning" | "bad" | "quiet"} kind
 */
export function mark(kind) {
  return h("span", { className: `hi-mark hi-mark-${kind}`, "aria-hidden": true });
}

/** @type {Record<string, string>} */
const HEADINGS = {
  library_missing: "The plugin is not set up yet",
  library_stale: "The plugin needs to be built again",
  repo_not_set: "No repository is chosen yet",
  missing_token: "There is no token yet",
  unauthorized: "The token is refused",
  unavailable: "The forge does not answer",
  rate_limited: "The forge asks for a pause",
  not_found: "Not found",
  invalid_argument: "This address leads nowhere",
};

/** @param {{ failure: Failure, children?: React.ReactNode }} props */
export function Problem({ failure, children }) {
  return h(
    Card,
    { className: "hi-problem", role: "alert" },
    h("h2", null, mark("warning"), HEADINGS[failure.code] ?? "The board cannot be shown"),
    h("p", null, prose(sentence(failure.error))),
    failure.hint && h("p", null, prose(failure.hint)),
    children,
  );
}

/**
 * Says how old a picture is, if it cannot be renewed.
 * @param {{ reading: Reading, failure?: Failure }} props `failure` is the dashboard's own
 */
export function Staleness({ reading, failure }) {
  const cause = failure ?? reading.failure;
  // A dashboard that nobody has looked at for a while first shows what it has.
  const isOld = Date.parse(reading.now) - Date.parse(reading.read_at) > 60_000;
  if (!cause && !isOld) return null;
  const why = cause ? `${sentence(cause.error)} ${cause.hint ?? ""}` : "Reading the forge…";
  const now = failure ? new Date().toISOString() : reading.now;
  return h(
    "p",
    { className: "hi-stale" },
    mark("warning"),
    h("strong", null, `This picture is ${age(reading.read_at, now)} old. `),
    h("span", { role: "status" }, prose(why)),
  );
}
