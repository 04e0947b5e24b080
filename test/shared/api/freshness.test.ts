import { expect, test } from "vitest";
import { databaseView } from "../../../shared/api/database-view.ts";
import { withFreshness } from "../../../shared/api/freshness.ts";
import type { Liveness } from "../../../shared/api/liveness.ts";
import { publishLiveness } from "../../../shared/api/liveness.ts";
import { readDatabase } from "../../../shared/database/kinds.ts";
import { PROTECTION } from "../../../shared/resources/annotations.ts";

const NOW = Date.parse("2026-03-01T12:00:00Z");
const KEY = "PerconaXtraDBCluster/shop/db";
const CALM: Liveness = { workers: 1, looks: { [KEY]: { at: NOW - 10_000, dueAt: NOW + 5000 } }, failing: {} };

function judged(liveness: Partial<Liveness>, protection: object = {}, published = false) {
  const verdict = { status: "True", reason: "BackedUp", message: "So it is.", schedules: [], ...protection };
  const metadata = { namespace: "shop", name: "db", annotations: { [PROTECTION]: JSON.stringify(verdict) } };
  const view = databaseView(readDatabase({ kind: "PerconaXtraDBCluster", metadata } as never));
  const known = { ...CALM, ...liveness };
  return withFreshness(view, published ? JSON.parse(publishLiveness(known, NOW)) : known, NOW);
}

test.each([false, true])("a verdict holds until its next look is a minute late (from the Lease: %s)", (published) => {
  const looked = (dueAgoMs: number) => ({
    workers: 0,
    looks: { [KEY]: { at: NOW - 3_600_000, dueAt: NOW - dueAgoMs } },
  });
  expect(judged(looked(59_000), {}, published)).toMatchObject({ health: "ok", protection: { status: "True" } });
  expect(judged(looked(61_000), {}, published)).toMatchObject({
    health: "unknown",
    problem: "No worker is running. Not checked since 2026-03-01 11:00:00 UTC.",
    protection: { status: "Unknown", reason: "NotChecked" },
  });
});

test("a check that keeps throwing is stale at once, and the Lease holds neither its name nor its error", () => {
  const failing = { [KEY]: "etcd is full" };
  expect(judged({ failing }).problem).toContain("Its check keeps failing: etcd is full.");
  expect(judged({ failing }, {}, true).health).toBe("unknown");
  expect(publishLiveness({ ...CALM, failing }, NOW + 600_000)).not.toMatch(/shop|etcd/);
});

test("bad news does not expire", () => {
  expect(judged({ outage: { cause: "Redis is away." } }, { status: "False", message: "No backup." })).toMatchObject({
    health: "critical",
    problem: "No backup.",
    stale: expect.stringContaining("Redis is away."),
  });
});
