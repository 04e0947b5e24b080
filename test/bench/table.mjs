const HEADINGS = ["Work", "Baseline", "Refloat", "Ratio", "Target"];

/** A Markdown table of figures. The three of one comparison share a row. */
export function tableOf(figures) {
  const rows = new Map();
  for (const { name, value, unit, target, met } of figures) {
    const [, work = name, side = "Refloat"] = /^(.*), (baseline|Refloat|ratio)$/.exec(name) ?? [];
    const row = rows.get(work) ?? { work, targets: [] };
    const amount = (number) => `${Number(number.toFixed(2))}${unit === "×" ? "" : " "}${unit}`.trim();
    row[side] = amount(value);
    if (target !== null) row.targets.push(`at most ${amount(target)}: ${met ? "met" : "MISSED"}`);
    rows.set(work, row);
  }
  const cells = [...rows.values()].map((row) => [
    row.work,
    row.baseline,
    row.Refloat,
    row.ratio,
    row.targets.join("; "),
  ]);
  const widths = HEADINGS.map((heading, n) => Math.max(heading.length, ...cells.map((row) => row[n]?.length ?? 0)));
  const line = (row) => `| ${widths.map((width, n) => (row[n] ?? "").padEnd(width)).join(" | ")} |\n`;
  return [HEADINGS, widths.map((width) => "-".repeat(width)), ...cells].map(line).join("");
}
