import { mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import lockfile from "proper-lockfile";

/**
 * Waits for the lock, and holds it while `work` runs. A killed holder's lock is free after ten seconds.
 * @template T
 * @param {string} path The lock is a folder beside it, named `PATH.held`.
 * @param {() => Promise<T>} work
 * @param {{ signal?: AbortSignal, onWait?: () => void }} [options]
 * @returns {Promise<T>}
 */
export async function withLock(path, work, { signal, onWait } = {}) {
  await mkdir(dirname(path), { recursive: true });
  // The library's own retries can be neither aborted nor reported.
  for (let tries = 0; ; tries++) {
    const release = await lockfile.lock(path, { realpath: false, lockfilePath: `${path}.held` }).catch((error) => {
      if (error.code !== "ELOCKED") throw error;
    });
    if (release) return work().finally(release);
    if (tries === 0) onWait?.();
    await sleep(100, undefined, { signal });
  }
}
