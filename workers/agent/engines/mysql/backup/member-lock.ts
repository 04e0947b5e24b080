import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import lockfile from "proper-lockfile";
import { codeOf } from "../../../../../shared/errors.ts";

// The lock is on the member's volume, since Percona XtraDB Cluster's strict mode denies GET_LOCK().

/** A holder that has not touched the lock for this long was killed. */
const STALE_MS = 5000;
const TOUCH_MS = 1000;
const POLL_MS = 200;

/** A lock that is still taken after this long has a holder that lives. A new lock is dated up to a second ahead. */
export const ABANDONED_WITHIN_MS = STALE_MS + 2 * TOUCH_MS;

/** Held by the backup that is reading a member, which alone may end that member's desync. */
export interface MemberLock {
  /** False once it is released, or was taken over while this process was frozen. */
  readonly held: boolean;
  release(): Promise<void>;
}

/** Undefined if another backup holds the lock for all of `patienceMs`. */
export async function lockMember(workDir: string, patienceMs = 0): Promise<MemberLock | undefined> {
  await mkdir(workDir, { recursive: true });
  for (const deadline = performance.now() + patienceMs; ; await sleep(POLL_MS)) {
    try {
      return await take(join(workDir, "backup"));
    } catch (error) {
      if (codeOf(error) !== "ELOCKED") throw error;
      if (performance.now() >= deadline) return undefined;
    }
  }
}

async function take(path: string): Promise<MemberLock> {
  let held = true;
  const onCompromised = (): void => {
    held = false;
  };
  const unlock = await lockfile.lock(path, { realpath: false, stale: STALE_MS, update: TOUCH_MS, onCompromised });
  return {
    get held() {
      return held;
    },
    async release() {
      if (!held) return;
      held = false;
      await unlock();
    },
  };
}
