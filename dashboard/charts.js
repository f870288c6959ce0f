// Three bar charts. Each series has a pattern as well as a colour, and each chart can be read as a table.

/** @import { Bar, Overview } from "./answers.js" */
import { Link } from "./address.js";
import { Card, h } from "./host.js";
import { prose } from "./parts.js";
import { Fold } from "./places.js";
import { clock, cost, day, dollars, grouped } from "./words.js";

/**
 * @typedef {object} Plot
 * @property {string} title
 * @property {string} figure the whole period's
 * @property {{ name: string, total?: string, fill: string }[]} series
 * @property {(bar: Bar) => (number | null)[]} valuesOf in the order of `series`
 * @property {(value: number) => string} format
 * @property {string} whenEmpty
 * @property {{ name: string, total: string }[]} [undrawn] what is in the legend, and has no bar
 * @property {React.ReactNode} [note]
 */

/** @param {{ board: Overview }} props */
export function Charts({ board }) {
  const { chart } = board;
  const unit = chart.bar_seconds === 3600 ? "hour" : "day";
  /** @type {Plot[]} */
  const plots = [
    {
      title: `Spend by ${unit} and model`,
      figure: cost(board),
      series: chart.models.map((model, place) => ({ name: model.name, total: dollars(model.cost), fill: `${place}` })),
      valuesOf: (bar) => bar.costs,
      format: dollars,
      whenEmpty: "No priced work in this period.",
      undrawn: chart.unpriced_models.map(({ name, tokens }) => ({ name, total: `${grouped(tokens)} unpriced tokens` })),
    },
    {
      title: `Outcomes by ${unit}`,
      figure: `${grouped(board.merged_count)} merged`,
      series: [
        { name: "merged", total: grouped(board.merged_count), fill: "0" },
        { name: "paused", total: grouped(chart.paused), fill: "2" },
        { name: "failed attempts", total: grouped(chart.failed), fill: "failed" },
      ],
      valuesOf: (bar) => [bar.merged, bar.paused, bar.failed],
      format: grouped,
      whenEmpty: "Nothing ended in this period.",
    },
    {
      title: "Cost per merged issue",
      figure: board.cost_per_merged_issue === null ? "not known" : dollars(board.cost_per_merged_issue),
      series: [{ name: `all spend of the ${unit}, over its merges`, fill: "0" }],
      valuesOf: (bar) => [bar.cost_per_merged_issue],
      format: dollars,
      whenEmpty: "No merge with a known bill in this period.",
      note: dearest(board),
    },
  ];
  /** @param {Bar} bar */
  const nameOf = (bar) => (unit === "hour" ? `${day(bar.start)}, ${clock(bar.start)} UTC` : day(bar.start));
  return h(
    "section",
    { "aria-label": "Charts" },
    board.record.map((line) => h("p", { key: line, className: "hi-record" }, prose(`${line}.`))),
    h(
      "div",
      { className: "hi-charts" },
      plots.map((plot) => h(BarChart, { key: plot.whenEmpty, plot, bars: chart.bars, nameOf })),
    ),
    board.unknown_costs.map((line) => h("p", { key: line, className: "hi-quiet" }, `${line}.`)),
  );
}

/** @param {Overview} board */
function dearest({ dearest_issue: issue, queues }) {
  if (!issue) return null;
  const name = `${queues.length > 1 ? issue.repo : ""}#${issue.issue_number}`;
  const link = h(Link, { to: { issue: name.replace(/^#/, "") }, className: "hi-link" }, name);
  return h("p", { className: "hi-quiet" }, link, ` cost most: ${cost(issue)}`);
}

/** @typedef {{ plot: Plot, bars: Bar[], nameOf: (bar: Bar) => string }} Drawing */

/**
 * @param {Plot} plot
 * @param {Bar} bar
 */
function heightOf(plot, bar) {
  let sum = 0;
  for (const value of plot.valuesOf(bar)) sum += value ?? 0;
  return sum;
}

/** @param {Drawing} drawing */
function BarChart(drawing) {
  const { plot, bars } = drawing;
  const top = Math.max(...bars.map((bar) => heightOf(plot, bar)));
  const legend = plot.series.map(({ name, total, fill }) =>
    h("li", { key: name }, h("i", { className: `hi-fill-${fill}` }), name, total && h("strong", null, total)),
  );
  const undrawn = (plot.undrawn ?? []).map(({ name, total }) =>
    h("li", { key: `no bar: ${name}` }, name, h("strong", null, total)),
  );
  return h(
    Card,
    { className: "hi-chart" },
    h("h3", null, plot.title),
    h("p", { className: "hi-figure" }, plot.figure),
    top > 0 ? h(Bars, { ...drawing, top }) : h("p", { className: "hi-empty" }, plot.whenEmpty),
    (top > 0 || undrawn.length > 0) && h("ul", { className: "hi-legend" }, top > 0 && legend, undrawn),
    plot.note,
    top > 0 && h(Fold, { name: plot.whenEmpty, summary: "As a table" }, h(Table, drawing)),
  );
}

/** @param {Drawing & { top: number }} props */
function Bars({ plot, bars, nameOf, top }) {
  const stacks = bars.map((bar) => {
    const pieces = plot.valuesOf(bar).map((value, place) => {
      const style = { height: `${((value ?? 0) / top) * 100}%` };
      return value ? h("i", { key: place, className: `hi-fill-${plot.series[place].fill}`, style }) : null;
    });
    const height = heightOf(plot, bar);
    return h("div", { key: bar.start, title: height ? `${nameOf(bar)}: ${plot.format(height)}` : undefined }, pieces);
  });
  return h(
    "div",
    { role: "img", "aria-label": `${plot.title}. The table below has the figures.` },
    h("p", { className: "hi-axis hi-top" }, plot.format(top)),
    h("div", { className: "hi-plot" }, stacks),
    h("p", { className: "hi-axis" }, h("span", null, nameOf(bars[0])), h("span", null, nameOf(bars[bars.length - 1]))),
  );
}

/** @param {Drawing} drawing */
function Table({ plot, bars, nameOf }) {
  const names = ["from", ...plot.series.map((series) => series.name)];
  const rows = bars
    .filter((bar) => heightOf(plot, bar) > 0)
    .map((bar) => {
      const cells = plot.valuesOf(bar).map((value, place) => h("td", { key: place }, plot.format(value ?? 0)));
      return h("tr", { key: bar.start }, h("th", { scope: "row" }, nameOf(bar)), cells);
    });
  const head = names.map((name, place) => h("th", { key: place, scope: "col" }, name));
  return h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, rows));
}
