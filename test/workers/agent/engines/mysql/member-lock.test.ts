import { mkdir, mkdtemp, readdir, rm, utimes } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ABANDONED_WITHIN_MS, lockMember } from "../../../../../workers/agent/engines/mysql/backup/member-lock.ts";

test("one backup at a time has a member, and the lock of one that was killed is taken over and leaves nothing", async () => {
  const workDir = await mkdtemp(join(tmpdir(), "refloat-lock-"));
  onTestFinished(() => rm(workDir, { recursive: true }));
  const first = await lockMember(workDir);
  expect([first?.held, await lockMember(workDir)]).toEqual([true, undefined]);
  const [left = ""] = await readdir(workDir);
  await first?.release();
  expect(first?.held).toBe(false);

  await mkdir(join(workDir, left));
  const killedAt = new Date(Date.now() - ABANDONED_WITHIN_MS);
  await utimes(join(workDir, left), killedAt, killedAt);
  const next = await lockMember(workDir);
  expect(next?.held).toBe(true);
  await next?.release();
  expect(await readdir(workDir)).toEqual([]);
});
