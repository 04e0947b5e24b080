import { describe, expect, it, onTestFinished, vi } from "vitest";
import { KeySender } from "../../../functions/intake/key-sender.ts";
import { throttleConcurrency } from "../../../shared/queue/throttles/concurrency-throttle.ts";
import { throttleIdle } from "../../../shared/queue/throttles/idle-throttle.ts";
import type { RunResult, WorkKey } from "../../../shared/queue/work-key.ts";
import { capturedLog } from "../../support/captured-log.ts";

const key = (name: string) => ({ kind: "Backup", namespace: "ns", name });
const settled = () => new Promise((resolve) => setImmediate(resolve));

describe("a database with many operations", () => {
  function queue() {
    const running = new Map<string, () => void>();
    const enqueued: string[] = [];
    const databaseOf = vi.fn(async ({ name }: WorkKey) => name.replace(/-.*/, ""));
    const run = throttleConcurrency(({ name }) => new Promise((resolve) => running.set(name, () => resolve({}))), {
      databaseOf,
      enqueue: async ({ name }) => void enqueued.push(name),
    });
    return { running, enqueued, databaseOf, run: (name: string) => run(key(name)) };
  }

  it("takes four places, leaves the rest to others, and gets its parked keys back in order", async () => {
    const { running, enqueued, run } = queue();
    const busy = Array.from({ length: 12 }, (_, n) => run(`busy-${n}`));
    for (const parked of await Promise.all(busy.slice(4))) expect(parked.recheckMs).toBeGreaterThan(0);
    const other = run("other-0");
    await settled();
    expect([...running.keys()]).toEqual(["busy-0", "busy-1", "busy-2", "busy-3", "other-0"]);

    running.get("other-0")?.();
    await other;
    expect(enqueued).toEqual([]);
    for (const name of ["busy-2", "busy-0"]) running.get(name)?.();
    await settled();
    expect(enqueued).toEqual(["busy-4", "busy-5"]);
  });

  it("costs no read while the queue has room", async () => {
    const { running, databaseOf, run } = queue();
    const runs = ["a-0", "a-1", "b-0"].map(run);
    for (const end of running.values()) end();
    await Promise.all(runs);
    expect(databaseOf).not.toHaveBeenCalled();
  });
});

describe("idle objects", () => {
  async function pauseAmong(fleet: number, last: RunResult, idleSeconds = 0) {
    const run = throttleIdle(async ({ name }) => (name === "last" ? last : { recheckMs: 10_000, idle: true }), {
      idleSeconds,
    });
    for (let n = 1; n < fleet; n++) await run(key(`db-${n}`));
    return (await run(key("last"))).recheckMs;
  }
  const idle = { recheckMs: 10_000, idle: true };

  it("are looked at less often as the fleet grows, and at least every five minutes", async () => {
    expect(await pauseAmong(50, idle)).toBe(10_000);
    expect(await pauseAmong(1000, idle)).toBe(200_000);
    expect(await pauseAmong(10_000, idle)).toBe(300_000);
    expect(await pauseAmong(1, idle, 900)).toBe(900_000);
  });

  it("put off neither work under way nor a deadline", async () => {
    expect(await pauseAmong(1000, { recheckMs: 250 })).toBe(250);
    expect(await pauseAmong(1000, { ...idle, dueMs: 15_000 }, 900)).toBe(15_000);
    expect(await pauseAmong(1000, { dueMs: 15_000 })).toBe(15_000);
  });
});

it("resyncs and a flood from one database trickle in behind other events, and none is missed", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const added: string[] = [];
  const sender = new KeySender(async (wake) => void added.push(wake.key.name), capturedLog().log);
  for (let n = 0; n < 100; n++) sender.resync({ queue: "backup", key: key(`old-${n}`) });
  sender.send({ queue: "backup", key: key("new") });
  for (let n = 0; n < 100; n++) sender.sendThrottled("ns/busy", { queue: "backup", key: key(`busy-${n}`) });
  sender.sendThrottled("ns/calm", { queue: "backup", key: key("calm") });
  await vi.advanceTimersByTimeAsync(0);
  expect(added).toHaveLength(8 + 1 + 8 + 1);
  expect(added).toEqual(expect.arrayContaining(["new", "calm"]));
  await vi.advanceTimersByTimeAsync(21_000);
  expect(new Set(added).size).toBe(202);
  expect(vi.getTimerCount()).toBe(0);
});

it("events that are still being paced are queued when their process stops", async () => {
  const added = new Set<string>();
  const sender = new KeySender(async (wake) => void added.add(wake.key.name), capturedLog().log);
  for (let n = 0; n < 50; n++) sender.sendThrottled("ns/busy", { queue: "backup", key: key(`busy-${n}`) });
  await sender.stop();
  expect(added.size).toBe(50);
});
