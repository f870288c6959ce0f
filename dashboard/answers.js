// The library's answers. `crates/core/src/app/board` and `views/board.rs` make them. Amounts are in dollars.

/**
 * @typedef {{ error: string, code: string, hint?: string }} Failure
 *
 * @typedef {object} Bill
 * @property {{ in: number, out: number }} tokens
 * @property {number | null} total_cost
 * @property {number} priced_cost
 * @property {number} unpriced_tokens
 *
 * @typedef {object} State
 * @property {string} state
 * @property {string | null} reason
 * @property {string | null} fix
 * @property {number | null} pull_request
 *
 * @typedef {object} CardFacts
 * @property {string} repo
 * @property {number} issue_number
 * @property {string} title
 * @property {string} url
 * @property {string | null} holder
 * @property {string | null} step
 * @property {string | null} at
 * @property {number} attempts
 * @property {boolean} merged_alone
 *
 * @typedef {CardFacts & State & Bill} IssueCard
 * @typedef {{ count: number, cards: IssueCard[] }} Column
 *
 * @typedef {object} Budget
 * @property {number | null} cost_budget
 * @property {number} cost_used
 * @property {number | null} cost_left
 * @property {number | null} tokens_left
 * @property {string[]} shared_by
 * @property {number | null} token_budget
 * @property {number} tokens_used
 * @property {number} unpriced_tokens
 *
 * @typedef {object} Queue
 * @property {string} name
 * @property {string} repo
 * @property {string} url
 * @property {string} worker
 * @property {string[]} labels
 * @property {"working" | "idle" | "blocked" | "resting" | "stopped"} state
 * @property {string} why
 * @property {string[]} holdups
 * @property {(Bill & { budget: Budget | null }) | null} today
 *
 * @typedef {object} Bar
 * @property {string} start
 * @property {number[]} costs
 * @property {number} merged
 * @property {number} paused
 * @property {number} failed
 * @property {number | null} cost_per_merged_issue
 *
 * @typedef {object} Chart
 * @property {number} bar_seconds
 * @property {{ name: string, cost: number }[]} models
 * @property {{ name: string, tokens: number }[]} unpriced_models
 * @property {Bar[]} bars
 * @property {number} paused
 * @property {number} failed
 *
 * @typedef {{ now: string, read_at: string, failure: Failure | null }} Reading
 *
 * @typedef {object} Picture
 * @property {Queue[]} queues
 * @property {string} window
 * @property {Column} needs_you
 * @property {Column} next
 * @property {Column} skipped
 * @property {Column} working
 * @property {Column} checks
 * @property {Column} done
 * @property {number} merged_count
 * @property {number | null} cost_per_merged_issue
 * @property {(Bill & { repo: string, issue_number: number, title: string }) | null} dearest_issue
 * @property {string[]} unknown_costs
 * @property {string[]} record
 * @property {Chart} chart
 *
 * @typedef {Reading & Picture & Bill} Overview
 *
 * @typedef {object} ClaimFacts
 * @property {number} attempt
 * @property {string} holder
 * @property {string} started_at
 * @property {string} ending
 * @property {(Bill & { model: string })[]} models
 *
 * @typedef {object} Pull
 * @property {number} number
 * @property {string} url
 * @property {string} state
 * @property {{ name: string, outcome: string }[] | null} checks
 * @property {string[]} approved_by
 * @property {{ question: string, answer: string, words: string }[]} evidence
 * @property {{ by: string | null, at: string, commit: string | null } | null} merge
 *
 * @typedef {object} JournalEntry
 * @property {string} at
 * @property {string} kind
 * @property {string} what
 * @property {string} reason
 * @property {string | null} result
 * @property {number} times
 *
 * @typedef {object} IssueFacts
 * @property {string} repo
 * @property {number} issue_number
 * @property {string} title
 * @property {string} url
 * @property {boolean} is_open
 * @property {State} standing
 * @property {string[]} holdups
 * @property {IssueCard | null} card
 * @property {(ClaimFacts & Bill)[]} claims
 * @property {Pull | null} pull_request
 * @property {JournalEntry[]} journal
 *
 * @typedef {Reading & IssueFacts & Bill} Issue
 * @typedef {{ text: string | null, is_cut: boolean }} Transcript
 * @typedef {{ overview: Overview, issue: Issue, transcript: Transcript }} Pages
 */

export {};
