import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { GAUGES } from "../../../functions/metrics/gauges.ts";
import { CHECKOUT } from "../../../infra/bootstrap/checkout.mjs";
import { promtool } from "../../support/promtool.ts";
import { newHomeFolder } from "../../support/sandbox.ts";

const RULES = join(CHECKOUT, "infra/chart/monitoring/alerts.yaml");
const RULE_TESTS = join(import.meta.dirname, "alerts.test.yaml");
const rules: { alert: string; expr: string }[] = parse(readFileSync(RULES, "utf8")).groups[0].rules;
const dashboard = JSON.parse(readFileSync(join(CHECKOUT, "infra/chart/monitoring/grafana-dashboard.json"), "utf8"));
const queries: string[] = dashboard.panels.flatMap(({ targets }: { targets: { expr: string }[] }) =>
  targets.map(({ expr }) => expr),
);

test("promtool accepts the alert rules, and each fires and stays quiet when it should", async () => {
  expect(await promtool(["check", "rules", RULES])).toContain(`SUCCESS: ${rules.length} rules found`);
  expect(await promtool(["test", "rules", RULE_TESTS])).toContain("SUCCESS");
  const tested = readFileSync(RULE_TESTS, "utf8").match(/(?<=alertname: )\w+/g);
  expect(new Set(tested)).toEqual(new Set(rules.map(({ alert }) => alert)));
});

test("the dashboard's queries are valid PromQL", async () => {
  const folder = newHomeFolder();
  mkdirSync(folder);
  const recorded = queries.map((expr, index) => ({ record: `panel:${index}`, expr }));
  writeFileSync(join(folder, "panels.yaml"), stringify({ groups: [{ name: "panels", rules: recorded }] }));
  expect(await promtool(["check", "rules", join(folder, "panels.yaml")])).toContain(
    `SUCCESS: ${dashboard.panels.length} rules`,
  );
});

test("the dashboard and the rules name only metrics that are served, and only those metrics' labels", () => {
  const served = new Map<string, readonly string[]>(
    Object.entries(GAUGES).map(([name, { labels }]) => [`refloat_${name}`, labels]),
  );
  for (const query of [...queries, dashboard.templating.list[1].query, ...rules.map(({ expr }) => expr)]) {
    const metrics: string[] = query.match(/refloat_\w+/g) ?? [];
    expect(metrics, query).not.toEqual([]);
    const labels = query.match(/(?<=by \([\w, ]*)\w+|\w+(?==~?"|!=")/g) ?? [];
    for (const metric of metrics) expect(served.get(metric), query).toEqual(expect.arrayContaining(labels));
    expect([...served.keys()]).toEqual(expect.arrayContaining(metrics));
  }
});
