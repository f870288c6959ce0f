// Figures as people read them. Amounts look as they do in `hermes issues report`.

/** @import { Bill } from "./answers.js" */

/** @param {number} count */
export function grouped(count) {
  return count.toLocaleString("en-US");
}

/**
 * A small amount gets more digits, so that it never looks like nothing.
 * @param {number} amount
 */
export function dollars(amount) {
  let digits = 2;
  if (amount < 0.1) digits = amount < 0.0001 ? 6 : 4;
  return `$${amount.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: digits })}`;
}

/**
 * What is not known is never shown as $0.
 * @param {Bill} bill
 */
export function cost(bill) {
  if (bill.total_cost !== null) return dollars(bill.total_cost);
  if (bill.unpriced_tokens === 0) return "cost not known";
  const unpriced = `${grouped(bill.unpriced_tokens)} unpriced tokens`;
  return bill.priced_cost > 0 ? `${dollars(bill.priced_cost)} + ${unpriced}` : unpriced;
}

/**
 * @param {string} time
 * @param {string} now
 */
export function age(time, now) {
  const seconds = Math.max(0, Math.floor((Date.parse(now) - Date.parse(time)) / 1000));
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)}h`;
  return `${Math.floor(seconds / 86400)}d`;
}

/**
 * Such as "Dec 30".
 * @param {string} time
 */
export function day(time) {
  return new Date(time).toLocaleDateString("en-US", { month: "short", day: "numeric", timeZone: "UTC" });
}

/**
 * Such as "14:05", in UTC.
 * @param {string} time
 */
export function clock(time) {
  return time.slice(11, 16);
}

/**
 * Adds a full stop. The first letter stays as it is, since a text can start with a name or an address.
 * @param {string} text
 */
export function sentence(text) {
  return /[.?!…]$/.test(text) ? text : `${text}.`;
}

/** @type {Record<string, string>} */
export const WINDOWS = { "24h": "24 hours", "7d": "7 days", "30d": "30 days" };
