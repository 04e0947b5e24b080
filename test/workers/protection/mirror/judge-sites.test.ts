import { expect, test } from "vitest";
import { judgeSites } from "../../../../workers/protection/mirror/judge-sites.ts";

const at = (clock: string) => `2026-03-02T${clock}:00Z`;
const NOW = Date.parse(at("12:00"));
const asked = { mirrors: [{ name: "far", url: "s3://far" }], locks: [] };
const lastBackup = { folder: "db-full", at: at("01:00") };
const reporting = (more = {}) => ({ report: { mirrors: [{ name: "far", lastBackup, ...more }], locks: [] } });
const judge = (task: object, before?: object, now = NOW) => judgeSites(asked, task, before as never, now);
const types = ({ findings }: ReturnType<typeof judge>) => findings.map(({ type }) => type);

test("a mirror that keeps up looks the same whenever it is judged", () => {
  const first = judge(reporting());
  expect(first.findings).toEqual([]);
  expect(first.mirrors[0].behindSince).toBeUndefined();
  expect(judge(reporting(), first, NOW + 86_400_000)).toEqual(first);
});

test("the archive may catch up for a quarter of an hour, and backups for a day", () => {
  expect(types(judge(reporting({ archiveBehindSince: at("11:50"), backupsBehindSince: at("00:00") })))).toEqual([]);
  expect(types(judge(reporting({ archiveBehindSince: at("11:40") })))).toEqual(["MirrorBehind"]);
  expect(types(judge(reporting({ backupsBehindSince: "2026-03-01T11:00:00Z" })))).toEqual(["MirrorBehind"]);
});

test("a restart of the task neither resolves a stall nor shortens the lag", () => {
  const trouble = { reason: "BucketMissing", message: "It is gone." };
  const stalled = judge(reporting({ trouble, archiveBehindSince: at("09:00") }));
  const before = { mirrors: stalled.mirrors, problems: stalled.findings };
  for (const task of [{}, reporting({ lastBackup: undefined, archiveBehindSince: at("12:00") })]) {
    expect(judge(task, before).mirrors).toMatchObject([{ lastBackup, behindSince: at("09:00") }]);
    expect(types(judge(task, before))).toEqual(["MirrorStalled"]);
  }
  expect(judge(reporting(), before).findings).toEqual([]);
});

test("a mirror that has caught up, and still lacks a backup that is not new, is behind", () => {
  const empty = reporting({ lastBackup: undefined });
  expect(types(judge(empty))).toEqual([]);
  expect(types(judge(empty, { lastBackup: { at: at("11:55") } }))).toEqual([]);
  expect(judge(empty, { lastBackup }).findings).toMatchObject([{ type: "MirrorBehind", reason: "MirrorHasNoBackup" }]);
});

test("a task that cannot run fails every mirror and every lock", () => {
  const trouble = { reason: "Unschedulable", message: "No node fits." };
  const verdict = judgeSites({ ...asked, locks: [{ storage: "s3" }] }, { trouble }, undefined, NOW);
  expect(verdict.findings).toMatchObject([
    { type: "MirrorStalled", subject: "far", reason: "Unschedulable" },
    { type: "LockFailed", subject: "storage s3", reason: "Unschedulable" },
  ]);
});
