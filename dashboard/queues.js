// The top line: each queue, how it is, and the day's spend.

/** @import { Queue } from "./answers.js" */
import { Link } from "./address.js";
import { Badge, Card, h } from "./host.js";
import { ForgeLink, mark, prose } from "./parts.js";
import { cost, dollars, grouped } from "./words.js";

const MARKS = /** @type {const} */ ({
  working: "busy",
  idle: "quiet",
  blocked: "warning",
  resting: "warning",
  stopped: "bad",
});

/** @param {{ queues: Queue[], chosen: string | null }} props */
export function Queues({ queues, chosen }) {
  const lines = queues.map((queue) => {
    const isChosen = queue.name === chosen;
    const words = isChosen ? "Show all queues" : `Show only ${queue.name}`;
    const choice = h(Link, { to: { queue: isChosen ? null : queue.name }, className: "hi-link" }, words);
    return h(QueueLine, { key: queue.name, queue }, queues.length > 1 && choice);
  });
  return h("section", { className: "hi-queues", "aria-label": "Queues" }, lines);
}

/** @param {{ queue: Queue, children?: React.ReactNode }} props */
function QueueLine({ queue, children }) {
  return h(
    Card,
    { className: "hi-queue" },
    h(
      "div",
      null,
      h(
        "div",
        { className: "hi-queue-name" },
        h(ForgeLink, { url: queue.url }, queue.repo),
        queue.name !== "default" && h(Badge, { tone: "outline" }, queue.name),
        h(Badge, { tone: "outline" }, queue.worker),
      ),
      h("p", null, mark(MARKS[queue.state]), h("strong", null, queue.state), " ", prose(queue.why), " ", children),
      otherHoldups(queue).map((holdup) => h("p", { key: holdup }, mark("warning"), prose(holdup))),
    ),
    queue.today && h(Today, { today: queue.today, queue: queue.name }),
  );
}

/**
 * What keeps its issues from starting, unless its state says that already.
 * @param {Queue} queue
 */
function otherHoldups(queue) {
  return queue.holdups.filter((holdup) => !queue.why.includes(holdup));
}

/** @param {{ today: NonNullable<Queue["today"]>, queue: string }} props */
function Today({ today, queue }) {
  const { budget } = today;
  const meters = [];
  if (budget?.cost_budget) {
    const unpriced = budget.unpriced_tokens ? ` + ${grouped(budget.unpriced_tokens)} unpriced tokens` : "";
    const used = `${dollars(budget.cost_used)}${unpriced} of ${dollars(budget.cost_budget)}`;
    meters.push(meter(dollars(budget.cost_left ?? 0), used, budget.cost_used / budget.cost_budget));
  }
  if (budget?.token_budget) {
    const used = `${grouped(budget.tokens_used)} of ${grouped(budget.token_budget)}`;
    meters.push(meter(`${grouped(budget.tokens_left ?? 0)} tokens`, used, budget.tokens_used / budget.token_budget));
  }
  const others = budget?.shared_by.filter((name) => name !== queue) ?? [];
  const shared = others.length > 0 && h("p", null, `This budget is shared with ${others.join(", ")}.`);
  const unlimited = h("p", null, h("strong", null, cost(today)), " in the last 24 hours, with no daily budget");
  return h("div", { className: "hi-today" }, meters.length ? meters : unlimited, shared);
}

/**
 * @param {string} left
 * @param {string} used such as "$1.00 of $5.00"
 * @param {number} share
 */
function meter(left, used, share) {
  const filled = h("div", { style: { width: `${Math.min(100, share * 100)}%` } });
  return h(
    "div",
    { key: used },
    h("p", null, h("strong", null, `${left} left`), ` · ${used} used in the last 24 hours`),
    h("div", { className: "hi-meter", "aria-hidden": true }, filled),
  );
}
