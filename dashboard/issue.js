// An issue, opened over the board, which keeps its place behind it.

/** @import { Issue, JournalEntry, Pull } from "./answers.js" */
import { closeIssue } from "./address.js";
import { Button, Fragment, h, useEffect } from "./host.js";
import { ForgeLink, mark, Problem, prose, Staleness, Why } from "./parts.js";
import { useScrollPlace } from "./places.js";
import { usePolled } from "./polling.js";
import { Transcript } from "./transcript.js";
import { clock, cost, day, grouped } from "./words.js";

/** @param {{ issue: string, queue: string | null }} props */
export function OpenIssue({ issue, queue }) {
  const { answer, failure } = usePolled("issue", { issue, queue }, 3);
  /** @type {React.RefObject<HTMLDialogElement | null>} */
  const dialog = useScrollPlace(`issue ${issue}`, answer !== undefined);
  useEffect(() => {
    const opener = /** @type {HTMLElement} */ (document.activeElement);
    dialog.current?.showModal();
    return () => document.getElementById(opener.id)?.focus({ preventScroll: true });
  }, [dialog]);

  /** @param {React.MouseEvent} event */
  const closeIfOutside = (event) => event.target === dialog.current && closeIssue();
  return h(
    "dialog",
    {
      ref: dialog,
      className: "hi-issue",
      "aria-label": `Issue ${issue}`,
      onClose: closeIssue,
      onClick: closeIfOutside,
    },
    h(
      "div",
      null,
      h(Button, { size: "sm", outlined: true, className: "hi-close", onClick: closeIssue }, "Back to the board"),
      answer && h(Staleness, { reading: answer, failure }),
      answer && h(Details, { issue: answer }, h(Transcript, { issue, queue })),
      !answer && (failure ? h(Problem, { failure }) : h("p", { role: "status" }, "Reading the forge…")),
    ),
  );
}

/**
 * @param {string} title
 * @param {React.ReactNode} body
 */
function part(title, body) {
  return h("section", { "aria-label": title }, h("h3", null, title), body);
}

/** @param {{ issue: Issue, children?: React.ReactNode }} props `children` is its transcript */
function Details({ issue, children }) {
  const step = issue.card?.step;
  const history = withMerge(issue);
  return h(
    Fragment,
    null,
    h(
      "header",
      null,
      h(ForgeLink, { url: issue.url }, `${issue.repo}#${issue.issue_number}`),
      h("h2", { dir: "auto" }, issue.title),
      step ? h("p", null, step) : h(Why, { state: issue.standing }),
      issue.holdups.map((holdup) => h("p", { key: holdup }, mark("warning"), prose(holdup))),
    ),
    part("Pull request", issue.pull_request ? h(PullRequest, { pull: issue.pull_request }) : quiet("It has none.")),
    part("Bill", issue.claims.length ? h(Bill, { issue }) : quiet(noClaims(issue))),
    part("Transcript", children),
    part(
      "History",
      history.length ? h(History, { journal: history }) : quiet("This machine's journal has nothing about it."),
    ),
  );
}

/**
 * The journal, with the forge's record of the merge, which a person or another machine may have made.
 * @param {Issue} issue
 * @returns {JournalEntry[]}
 */
function withMerge({ journal, pull_request: pull }) {
  if (!pull?.merge) return journal;
  const { at, by, commit } = pull.merge;
  const facts = [
    `#${pull.number} by ${by ?? "a deleted account"}`,
    commit && `as \`${commit.slice(0, 7)}\``,
    pull.approved_by.length > 0 ? `approved by ${pull.approved_by.join(", ")}` : "with no person's approval",
  ];
  const reason = facts.filter(Boolean).join(", ");
  // The forge gives whole seconds, so the merge goes last within its own.
  const isLater = (/** @type {JournalEntry} */ entry) => Date.parse(entry.at) >= Date.parse(at) + 1000;
  const merge = { at, kind: "decision", what: "merged", reason, result: null, times: 1 };
  return [...journal.filter((entry) => !isLater(entry)), merge, ...journal.filter(isLater)];
}

/** @param {string} words */
function quiet(words) {
  return h("p", { className: "hi-quiet" }, words);
}

/** @param {Issue} issue */
function noClaims(issue) {
  return issue.total_cost === null ? "Copilot's cost is not known: GitHub bills it." : "Nobody has claimed it.";
}

/** @type {Record<string, Parameters<typeof mark>[0]>} */
const CHECK_MARKS = { passed: "good", failed: "bad", unfinished: "busy", skipped: "quiet", cancelled: "quiet" };
/** @type {Record<string, Parameters<typeof mark>[0]>} */
const ANSWER_MARKS = { holds: "good", fails: "bad", not_needed: "quiet" };

/** @param {{ pull: Pull }} props */
function PullRequest({ pull }) {
  const checks = pull.checks?.map((check, place) =>
    h(
      "li",
      { key: place },
      mark(CHECK_MARKS[check.outcome] ?? "warning"),
      h("bdi", null, check.name),
      h("span", { className: "hi-quiet" }, ` ${check.outcome.replaceAll("_", " ")}`),
    ),
  );
  const evidence = pull.evidence.map(({ question, answer, words }) =>
    h(
      "li",
      { key: question },
      mark(ANSWER_MARKS[answer] ?? "warning"),
      `${question} `,
      h("strong", null, prose(words)),
    ),
  );
  const none = quiet(checks ? "It has no checks." : "The token may not read its checks.");
  return h(
    Fragment,
    null,
    h("p", null, h(ForgeLink, { url: pull.url }, `#${pull.number}`), ` is ${pull.state}.`),
    checks?.length ? h("ul", { className: "hi-checks" }, checks) : none,
    evidence.length > 0 && h("ul", { className: "hi-checks", "aria-label": "Evidence" }, evidence),
  );
}

/** @param {{ issue: Issue }} props */
function Bill({ issue }) {
  /** @param {import("./answers.js").Bill} bill */
  const figures = (bill) => [
    h("td", { key: "tokens" }, grouped(bill.tokens.in + bill.tokens.out)),
    h("td", { key: "cost" }, cost(bill)),
  ];
  const claims = issue.claims.map((claim, place) => {
    const lines = claim.models.length ? claim.models : [{ ...claim, model: "none yet" }];
    const about = h(
      "th",
      { scope: "rowgroup", rowSpan: lines.length },
      `${claim.attempt}: ${claim.ending}`,
      h("small", null, `${claim.holder} · ${day(claim.started_at)} ${clock(claim.started_at)}`),
    );
    const rows = lines.map((line, row) =>
      h("tr", { key: line.model }, row === 0 && about, h("td", { className: "hi-model" }, line.model), figures(line)),
    );
    return h("tbody", { key: place }, rows);
  });
  const head = ["attempt", "model", "tokens", "cost"].map((name) => h("th", { key: name, scope: "col" }, name));
  const total = h("tr", null, h("th", { scope: "row", colSpan: 2 }, "in all"), figures(issue));
  return h("table", null, h("thead", null, h("tr", null, head)), claims, h("tfoot", null, total));
}

/** @param {{ journal: JournalEntry[] }} props */
function History({ journal }) {
  const story = journal.filter((entry) => entry.kind === "decision" || entry.result !== "done");
  return h(
    Fragment,
    null,
    h(Entries, { journal: story }),
    h("details", null, h("summary", null, "With every write to the forge"), h(Entries, { journal })),
    h("small", null, "Times are in UTC."),
  );
}

/** @param {{ journal: JournalEntry[] }} props */
function Entries({ journal }) {
  const entries = journal.map((entry, place) => {
    const isDecision = entry.kind === "decision";
    const repeats = entry.times > 1 ? `, ${entry.times} times` : "";
    const rest = isDecision ? `: ${entry.reason}` : `, for ${entry.reason}: ${entry.result ?? "no result"}`;
    return h(
      "li",
      { key: place, className: isDecision ? undefined : "hi-quiet" },
      h("time", { dateTime: entry.at }, `${day(entry.at)} ${clock(entry.at)}`),
      h("span", null, h(isDecision ? "strong" : "span", null, entry.what), prose(rest + repeats)),
    );
  });
  return h("ol", { className: "hi-history" }, entries);
}
