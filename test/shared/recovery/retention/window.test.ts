import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { decideRetention, verdictsOf } from "../../../../shared/recovery/retention/decide.ts";
import type { BackupFacts } from "../../../../shared/recovery/retention/facts.ts";
import { readRules } from "../../../../shared/recovery/retention/rules.ts";
import type { BackupPoint } from "../../../../shared/repository/manifest-schema.ts";
import type { Retention } from "../../../../shared/resources/policy/retention.ts";
import { HOUR, Simulation } from "./simulation.ts";

const rarely = fc.nat(7).map((n) => n === 7);
const backup = fc.constantFrom<Partial<BackupFacts>>(
  ...Array.from({ length: 9 }, () => ({})),
  { state: "bad" },
  { state: "failed" },
  { schedule: undefined },
  { held: true },
  { reader: "Restore r" },
  { dataStays: true },
);
const event = fc.oneof(
  { weight: 10, arbitrary: fc.record({ commit: fc.record({ lost: rarely, count: fc.integer({ min: 1, max: 3 }) }) }) },
  { weight: 7, arbitrary: fc.record({ backup }) },
  { weight: 2, arbitrary: fc.record({ fork: fc.nat(30), copy: rarely, skip: rarely }) },
  { weight: 1, arbitrary: fc.record({ wait: fc.nat(30) }) },
  { weight: 1, arbitrary: fc.record({ compact: fc.constant(true) }) },
  { weight: 2, arbitrary: fc.record({ prune: fc.constant(true) }) },
);
const policy = fc.record(
  {
    hours: fc.integer({ min: 1, max: 24 }),
    keep: fc.nat(2),
    hourly: fc.nat(2),
    daily: fc.nat(3),
    weekly: fc.nat(2),
    includeManual: fc.boolean(),
    binlogs: fc.constantFrom("All" as const, "Window" as const),
  },
  { requiredKeys: ["hours"] },
);

/** Each date and timeline that one of these backups restores to. Things happen on the hour, so halves cover all. */
async function restorable(world: Simulation, backups: BackupPoint[], from: number) {
  const points = new Set<string>();
  for (const point of backups) {
    const latest = await world.restore(point, { type: "latest" }, world.live.id);
    if (latest) points.add("the present");
    for (let at = Math.max(from, Date.parse(point.consistentAt)); at <= world.now; at += HOUR / 2) {
      const timeline = await world.restore(point, { type: "date", at });
      if (timeline) points.add(`${new Date(at).toISOString()} on ${timeline}`);
    }
  }
  return [...points].sort();
}

test("whatever the history and the policy, every point in the window stays restorable after pruning", async () => {
  // Most dates are refused, and their stack traces would take most of the time.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  onTestFinished(() => {
    Error.stackTraceLimit = stackTraceLimit;
  });
  const seen = new Map<string, number>();
  const tally = (what: string, count = 1) => seen.set(what, (seen.get(what) ?? 0) + count);

  async function prune(world: Simulation, hours: number, retention: Retention) {
    const { holdings } = world;
    const pointsOf = (backups: { point?: BackupPoint }[]) => backups.flatMap(({ point }) => point ?? []);
    const good = () => holdings.backups.filter(({ state }) => state === "good");
    const decision = decideRetention(holdings, readRules(undefined, { ...retention, window: `${hours}h` }), world.now);
    const start = world.now - hours * HOUR;
    const promised = await restorable(world, pointsOf(good()), start);
    const untouchable = [good().at(-1), ...holdings.backups.filter(({ held, reader }) => held || reader)];
    // Of those that keep their binlogs, the oldest and the newest show whether their whole reach survives.
    const whole = decision.backups.filter(({ verdict, binlogsExpired }) => verdict.keep && !binlogsExpired);
    const sample = pointsOf([...whole.slice(-1).map(({ subject }) => subject), ...holdings.strangers.slice(0, 1)]);
    const reaches = () => Promise.all(sample.map((point) => restorable(world, [point], 0)));
    const reached = await reaches();
    const copies = () => JSON.stringify([...holdings.catalog.values()].filter((t) => t.fork?.database.name === "copy"));
    const copiesBefore = copies();
    const newestSegment = world.live.segments.at(-1);

    world.apply(decision);

    expect(await restorable(world, pointsOf(good()), start)).toEqual(promised);
    expect(await reaches()).toEqual(reached);
    expect(holdings.backups).toEqual(expect.arrayContaining(untouchable.filter(Boolean)));
    expect(copies()).toBe(copiesBefore);
    expect(holdings.catalog.has(world.live.id)).toBe(true);
    expect(world.live.segments.at(-1)).toBe(newestSegment);
    tally("points", promised.length);
    for (const { reason } of verdictsOf(decision)) tally(reason);
    if (decision.backups.filter(({ verdict }) => verdict.reason === "WindowBase").length > 1) tally("several bases");
  }

  const events = fc.array(event, { minLength: 25, maxLength: 60 });
  const property = fc.asyncProperty(fc.boolean(), policy, events, async (mariadb, { hours, ...retention }, history) => {
    const world = new Simulation(mariadb).commit();
    for (const step of history) {
      if ("commit" in step) world.commit(step.commit);
      else if ("backup" in step) world.backUp(step.backup);
      else if ("fork" in step) world.fork(world.past.at(-1 - (step.fork % world.past.length)) as never, step);
      else if ("wait" in step) world.wait(step.wait);
      else if ("compact" in step) world.compact();
      else await prune(world, hours, retention);
    }
    await prune(world, hours, retention);
  });
  await fc.assert(property, { seed: 5, numRuns: 150 });

  // A policy that kept everything would pass all of the above.
  for (const what of ["points", "Expired", "Superseded", "DeadTimeline", "PresentHistory", "several bases"])
    expect(seen.get(what), what).toBeGreaterThan(4);
}, 300_000);
