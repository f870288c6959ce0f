// The tab: what waits for you, what the agents are doing, and what it has cost.

/** @import { Overview } from "./answers.js" */
/** @import { Address } from "./address.js" */
import { goTo, Link, useAddress } from "./address.js";
import { Charts } from "./charts.js";
import { Columns, NeedsYou, useFocusFollowsCard } from "./columns.js";
import { Button, Fragment, h } from "./host.js";
import { OpenIssue } from "./issue.js";
import { Problem, Staleness } from "./parts.js";
import { pageScroller, useScrollPlace } from "./places.js";
import { usePolled } from "./polling.js";
import { Queues } from "./queues.js";
import { WINDOWS } from "./words.js";

export default function App() {
  const address = useAddress();
  const { queue, window, cards } = address;
  const { answer, failure } = usePolled("overview", { queue, window, cards }, 3);
  const page = useScrollPlace("page", answer !== undefined, pageScroller);
  useFocusFollowsCard();

  if (!answer && !failure) return h("p", { className: "hi", role: "status" }, "Reading the forge…");
  const toStart = { queue: null, window: null, issue: null, cards: null };
  const wayOut =
    failure?.code === "invalid_argument" && h(Link, { to: toStart, className: "hi-link" }, "Show the board");
  return h(
    "div",
    { className: "hi", ref: page },
    answer && h(Staleness, { reading: answer, failure }),
    answer ? h(Board, { board: answer, address }) : failure && h(Problem, { failure }, wayOut),
    answer &&
      address.issue !== null &&
      h(OpenIssue, { key: address.issue, issue: address.issue, queue: address.queue }),
  );
}

/** @param {{ board: Overview, address: Address }} props */
function Board({ board, address }) {
  return h(
    Fragment,
    null,
    h(Queues, { queues: board.queues, chosen: address.queue }),
    h(NeedsYou, { board }),
    h("div", { className: "hi-bar" }, h("h2", null, "The fleet"), h(WindowChoice, { chosen: board.window })),
    h(Columns, { board, chosen: address.queue }),
    h(Charts, { board }),
  );
}

/** @param {{ chosen: string }} props */
function WindowChoice({ chosen }) {
  const buttons = Object.entries(WINDOWS).map(([window, words]) => {
    const isChosen = window === chosen;
    const onClick = () => goTo({ window });
    return h(Button, { key: window, size: "sm", outlined: !isChosen, "aria-pressed": isChosen, onClick }, words);
  });
  return h("div", { className: "hi-choice", role: "group", "aria-label": "Period of Done, costs and charts" }, buttons);
}
