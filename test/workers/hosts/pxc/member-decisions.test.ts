import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { Position } from "../../../../workers/agent/protocol/member-report.ts";
import { chooseBootstrap } from "../../../../workers/hosts/pxc/members/choose-bootstrap.ts";
import type { ClusterRecord } from "../../../../workers/hosts/pxc/members/cluster-record.ts";
import { type MemberState, nextRecord, nextReplicas } from "../../../../workers/hosts/pxc/members/plan-members.ts";

const GOAL = { size: 3, paused: false, firstMemberOnly: false };
const RECORD: ClusterRecord = { history: "old", holders: 3 };
const EMPTY: Position = { kind: "empty" };
const at = (uuid: string, seqno: number): Position => ({ kind: "known", uuid, seqno });

const running = (ordinal: number): MemberState => ({ ordinal, ready: false, started: true, stopping: false });
const serving = (ordinal: number, uuid = "old"): MemberState => ({
  ...running(ordinal),
  ready: true,
  report: { phase: "serving", uuid, version: "10.11" },
});
const waiting = (...positions: Position[]): MemberState[] =>
  positions.map((position, ordinal) => ({
    ...running(ordinal),
    report: { phase: "waiting", ticket: `t${ordinal}`, position },
  }));
const choose = (members: MemberState[], record = RECORD) => chooseBootstrap(record, GOAL, members, 3);

describe("the member that starts the cluster", () => {
  test("is member 0 of a new cluster", () => {
    expect(choose(waiting(EMPTY, EMPTY, EMPTY), { holders: 0 })).toEqual({
      next: "bootstrap",
      ordinal: 0,
      ticket: "t0",
    });
  });

  test("is the most advanced, and the lowest of equals", () => {
    expect(choose(waiting(at("old", 4), at("old", 9), at("old", 9)))).toMatchObject({ next: "bootstrap", ordinal: 1 });
  });

  test.each<[string, Partial<MemberState>]>([
    ["has told nothing", { report: undefined }],
    ["is recovering", { report: { phase: "recovering" } }],
    ["is stopping", { stopping: true }],
    ["is starting", { report: { phase: "starting", doing: "starting the cluster" } }],
    ["has been told to", { order: "t2" }],
    ["is ready", { ready: true }],
  ])("is not chosen while another %s", (_, change) => {
    const members = waiting(at("old", 9), at("old", 4), at("old", 4));
    expect(choose(members.map((member) => (member.ordinal === 2 ? { ...member, ...change } : member))).next).toBe(
      "wait",
    );
  });

  test("is not chosen while a pod is missing, which is named", () => {
    expect(choose(waiting(at("old", 9), at("old", 4)))).toEqual({
      next: "wait",
      message: expect.stringContaining("member 2"),
    });
  });

  test("is chosen afresh once a member that was told to has restarted", () => {
    const members = waiting(at("old", 4), at("old", 9), EMPTY).map((member) => ({ ...member, order: "spent" }));
    expect(choose(members)).toMatchObject({ next: "bootstrap", ordinal: 1 });
  });

  test("after a restore follows member 0's history, whether that was kept or rolled back", () => {
    const forked = { ...RECORD, forked: true };
    expect(choose(waiting(at("new", 2), at("old", 90), at("old", 91)), forked)).toMatchObject({ ordinal: 0 });
    expect(choose(waiting(at("old", 89), at("old", 90), at("old", 91)), forked)).toMatchObject({ ordinal: 2 });
  });

  test.each<[string, Position[], ClusterRecord]>([
    ["member 0 has lost its data since a restore", [EMPTY, at("old", 9), at("old", 9)], { ...RECORD, forked: true }],
    ["only an abandoned history is left", [EMPTY, at("old", 9), EMPTY], { history: "new", holders: 3 }],
    ["histories differ and none is recorded", [at("a", 1), at("b", 2), EMPTY], { holders: 0 }],
    ["data has no position", [{ kind: "restored" }, at("old", 9), at("old", 9)], RECORD],
    ["only half a transfer is left", [EMPTY, { kind: "partial" }, EMPTY], RECORD],
  ])("is left to a person when %s", (_, positions, record) => {
    expect(choose(waiting(...positions), record).next).toBe("refuse");
  });

  test("is member 0 alone for a restore, unless it is empty or another pod is left", () => {
    const alone = (members: MemberState[]) =>
      chooseBootstrap(RECORD, { ...GOAL, firstMemberOnly: true }, members, 1).next;
    expect(alone(waiting({ kind: "restored" }))).toBe("bootstrap");
    expect(alone(waiting(EMPTY))).toBe("refuse");
    expect(alone(waiting({ kind: "restored" }, at("old", 9)))).toBe("wait");
  });

  test("without autoRecovery needs its position approved, but only after a crash", () => {
    const members = waiting(at("old", 4), at("old", 9), at("old", 9));
    const next = (record: ClusterRecord, approved?: string, count = 3) =>
      chooseBootstrap(record, { ...GOAL, manualRecovery: { approved } }, members.slice(0, count), count);
    expect(next(RECORD)).toEqual({ next: "ask", message: expect.stringContaining("refloat.dev/recover to old:9") });
    expect(next(RECORD, "old:4").next).toBe("ask");
    expect(next(RECORD, "old:9")).toMatchObject({ next: "bootstrap", ordinal: 1 });
    expect(next(RECORD, undefined, 1).next).toBe("bootstrap");

    const paused = nextRecord(RECORD, { ...GOAL, paused: true }, [serving(0)], 1);
    expect(next(nextRecord(paused, GOAL, members, 3)).next).toBe("bootstrap");
    expect(next(nextRecord(paused, GOAL, [serving(0)], 3)).next).toBe("ask");
  });

  test("never lacks a transaction of the recorded history that another has", () => {
    const position = fc.oneof(
      fc.constantFrom<Position>(EMPTY, { kind: "partial" }),
      fc.tuple(fc.constantFrom("old", "other"), fc.nat(5)).map(([uuid, seqno]) => at(uuid, seqno)),
    );
    const property = fc.property(fc.array(position, { minLength: 3, maxLength: 3 }), (positions) => {
      const choice = choose(waiting(...positions));
      const seqnos = positions.flatMap((it) => (it.kind === "known" && it.uuid === "old" ? [it.seqno] : []));
      const chosen = choice.next === "bootstrap" ? positions[choice.ordinal] : undefined;
      if (seqnos.length > 0) expect(chosen).toEqual(at("old", Math.max(...seqnos)));
      else expect(chosen).toEqual(positions.every(({ kind }) => kind === "empty") ? EMPTY : undefined);
    });
    fc.assert(property, { seed: 7, numRuns: 500 });
  });
});

describe("the number of pods", () => {
  const all = [serving(0), serving(1), serving(2)];

  test("goes to none through member 0 in a pause", () => {
    const paused = { ...GOAL, paused: true };
    expect(nextReplicas(RECORD, paused, all, 3)).toBe(1);
    expect(nextReplicas(RECORD, paused, [serving(0), { ...running(2), stopping: true }], 1)).toBe(1);
    expect(nextReplicas(RECORD, paused, [serving(0)], 1)).toBe(0);
  });

  test("shrinks by one at a time, and only while a member that stays is ready", () => {
    const one = { ...GOAL, size: 1 };
    expect(nextReplicas(RECORD, one, all, 3)).toBe(2);
    expect(nextReplicas(RECORD, one, all, 2)).toBe(2);
    expect(nextReplicas(RECORD, one, [running(0), serving(1), serving(2)], 3)).toBe(3);
  });

  test("includes members that were scaled away during a pause, until the cluster has resumed", () => {
    expect(nextReplicas(RECORD, { ...GOAL, size: 1 }, [], 0)).toBe(3);
  });
});

describe("the record", () => {
  test("keeps the old history and every holder while a restore has member 0, and takes the new one after", () => {
    const during = nextRecord(RECORD, { ...GOAL, firstMemberOnly: true }, [serving(0, "new")], 1);
    expect(during).toMatchObject({ history: "old", forked: true, holders: 3 });
    expect(nextRecord(during, GOAL, [], 0).forked).toBe(true);
    expect(nextRecord(RECORD, { ...GOAL, firstMemberOnly: true }, [], 1).forked).toBeUndefined();
    expect(nextRecord(during, GOAL, [serving(0, "new")], 1)).toMatchObject({ history: "new", forked: undefined });
  });

  test("forgets a holder after a scale-down, but not in a pause", () => {
    expect(nextRecord(RECORD, { ...GOAL, size: 1 }, [serving(0)], 1).holders).toBe(1);
    expect(nextRecord(RECORD, { ...GOAL, paused: true }, [serving(0)], 1).holders).toBe(3);
  });
});
