// The cards: those that wait for a person, and the four columns.

/** @import { Column, IssueCard, Overview, Queue } from "./answers.js" */
import { Link } from "./address.js";
import { Card, h, useEffect, useLayoutEffect, useRef } from "./host.js";
import { ForgeLink, mark, prose, Why } from "./parts.js";
import { Fold, useScrollPlace } from "./places.js";
import { age, cost, grouped, WINDOWS } from "./words.js";

const MORE_CARDS = 500;

/** A card that moves to another column is a new element. If it had the focus, it gets it back. */
export function useFocusFollowsCard() {
  const focusedId = useRef("");
  useEffect(() => {
    const note = () => {
      focusedId.current = document.activeElement?.matches(".hi-title") ? document.activeElement.id : "";
    };
    document.addEventListener("focusin", note);
    document.addEventListener("click", note);
    return () => {
      document.removeEventListener("focusin", note);
      document.removeEventListener("click", note);
    };
  }, []);
  useLayoutEffect(() => {
    if (focusedId.current && document.activeElement === document.body) {
      document.getElementById(focusedId.current)?.focus({ preventScroll: true });
    }
  });
}

/** @param {IssueCard} card */
function idOf(card) {
  return `${card.repo}#${card.issue_number}`;
}

/** @param {{ card: IssueCard, board: Overview }} props */
function Title({ card, board }) {
  const issue = board.queues.length > 1 ? idOf(card) : String(card.issue_number);
  const hasOtherRepos = board.queues.some((queue) => queue.repo !== card.repo);
  return h(
    Link,
    { to: { issue }, id: idOf(card), className: "hi-title" },
    h("span", { className: "hi-number" }, hasOtherRepos ? idOf(card) : `#${card.issue_number}`),
    " ",
    h("bdi", null, card.title),
  );
}

/** @param {{ card: IssueCard, time: string }} props */
function Facts({ card, time }) {
  const facts = [card.holder, card.at && time, card.attempts > 0 && `attempt ${card.attempts}`].filter(Boolean);
  const hasBill = card.total_cost !== 0 || card.tokens.in > 0;
  return h(
    "p",
    { className: "hi-facts" },
    h("span", null, facts.join(" · ")),
    hasBill && h("strong", null, cost(card)),
  );
}

/** @param {Column} column */
function more(column) {
  const left = column.count - column.cards.length;
  const to = { cards: String(column.cards.length + MORE_CARDS) };
  const link = h(Link, { to, className: "hi-link" }, `and ${grouped(left)} more`);
  return left > 0 && h("li", { className: "hi-more" }, link);
}

/** @param {{ board: Overview }} props */
export function NeedsYou({ board }) {
  const { count, cards } = board.needs_you;
  const items = cards.map((card) =>
    h(
      "li",
      { key: idOf(card), className: "hi-card hi-need" },
      h(Title, { card, board }),
      h("div", null, h(Why, { state: card })),
      h(ForgeLink, { url: card.url }, card.pull_request ? `Open pull request #${card.pull_request}` : "Open the issue"),
      h(Facts, { card, time: `for ${age(card.at ?? board.now, board.now)}` }),
    ),
  );
  return h(
    "section",
    { className: "hi-needs", "aria-label": "Needs you" },
    h("h2", null, "Needs you", h("span", { className: "hi-count" }, grouped(count))),
    count ? h("ul", null, items, more(board.needs_you)) : h("p", null, mark("good"), "Nothing waits for you."),
  );
}

/**
 * @typedef {object} Kind
 * @property {string} name
 * @property {(card: IssueCard) => React.ReactNode} line what is happening to it
 * @property {(age: string) => string} time
 */

/** @type {Record<"next" | "skipped" | "working" | "checks" | "done", Kind>} */
const KINDS = {
  next: { name: "Next", line: () => null, time: (age) => `opened ${age} ago` },
  skipped: { name: "Skipped", line: (card) => step("quiet", why(card)), time: (age) => `opened ${age} ago` },
  working: { name: "Working", line: (card) => step("busy", card.step ?? workOf(card)), time: (age) => `for ${age}` },
  checks: {
    name: "Checks and review",
    line: (card) => step("quiet", card.step ?? why(card)),
    time: (age) => `for ${age}`,
  },
  done: { name: "Done", line: (card) => step("good", endOf(card)), time: (age) => `${age} ago` },
};

/**
 * @param {Parameters<typeof mark>[0]} kind
 * @param {string | null} words
 */
function step(kind, words) {
  return h("p", { className: "hi-step" }, mark(kind), prose(words ?? ""));
}

/** @param {IssueCard} card */
function why(card) {
  return card.fix ? `${card.reason}. ${card.fix}` : card.reason;
}

/**
 * Only the machine that has the agent knows its step.
 * @param {IssueCard} card
 */
function workOf(card) {
  return card.state === "in_progress" ? "in progress" : card.reason;
}

/** @param {IssueCard} card */
function endOf(card) {
  const merged = card.merged_alone ? "merged by itself" : "merged";
  return card.pull_request ? `${merged} in #${card.pull_request}` : "closed";
}

/** @param {{ board: Overview, part: keyof typeof KINDS, children?: React.ReactNode }} props */
function Cards({ board, part, children }) {
  const kind = KINDS[part];
  const ref = useScrollPlace(part, board[part].count > 0);
  const cards = board[part].cards.map((card) =>
    h(
      "li",
      { key: idOf(card), className: "hi-card" },
      h(Title, { card, board }),
      kind.line(card),
      h(Facts, { card, time: kind.time(age(card.at ?? board.now, board.now)) }),
    ),
  );
  return cards.length ? h("ol", { ref }, cards, more(board[part])) : h("div", { className: "hi-empty" }, children);
}

/** @param {Queue} queue */
function howToFill(queue) {
  const labels = queue.labels.map((label) => `\`${label}\``).join(" and ");
  const act = labels ? `Label an issue ${labels} in ` : "Open an issue in ";
  return h("p", { key: queue.name }, prose(act), h(ForgeLink, { url: queue.url }, queue.repo));
}

/** @param {{ board: Overview, chosen: string | null }} props */
export function Columns({ board, chosen }) {
  /**
   * @param {keyof typeof KINDS} part
   * @param {React.ReactNode} whenEmpty
   * @param {React.ReactNode} [foot]
   */
  const column = (part, whenEmpty, foot) =>
    h(
      Card,
      { className: "hi-column", role: "region", "aria-label": KINDS[part].name },
      h("h3", null, KINDS[part].name, h("span", { className: "hi-count" }, grouped(board[part].count))),
      h(Cards, { board, part }, whenEmpty),
      foot,
    );
  const summary = `${grouped(board.skipped.count)} skipped`;
  const skipped = h(Fold, { name: "skipped fold", summary }, h(Cards, { board, part: "skipped" }));
  const shownQueues = board.queues.filter((queue) => chosen === null || queue.name === chosen);
  return h(
    "div",
    { className: "hi-columns" },
    column("next", shownQueues.map(howToFill), board.skipped.count > 0 && skipped),
    column("working", "No agent is at work."),
    column("checks", "No pull request waits for its checks."),
    column("done", `Nothing in the last ${WINDOWS[board.window]}.`),
  );
}
