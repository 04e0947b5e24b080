import { chmod, mkdir } from "node:fs/promises";
import { expect, onTestFinished } from "vitest";
import { lockMember } from "../../workers/agent/engines/mysql/backup/member-lock.ts";

/** While this is held, a backup of the member with that work folder waits, in the state Running. */
export async function holdMember(workDir: string) {
  // A task's user is not the test's.
  if (await mkdir(workDir, { recursive: true })) await chmod(workDir, 0o777);
  const lock = (await lockMember(workDir, 60_000)) ?? expect.unreachable("A backup keeps the member's lock.");
  onTestFinished(() => lock.release());
  return lock;
}
