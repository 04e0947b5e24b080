import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../../../../shared/errors.ts";
import { APPLICATION, type Link } from "./links.ts";
import type { Source } from "./source.ts";

/** Every new session reads this catalog before it can do anything, also a subscription's worker and autovacuum. */
const LOCK = `BEGIN; SET LOCAL lock_timeout = '1s'; SET LOCAL idle_in_transaction_session_timeout = '10s';
  LOCK TABLE pg_db_role_setting IN ACCESS EXCLUSIVE MODE`;
const PING_MS = 2000;

// Refloat's archiver stays, to store the last commits.
const END_SESSIONS = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
  WHERE datid IS NOT NULL AND backend_type <> 'walsender' AND NOT coalesce(usename = user
    AND (application_name = '${APPLICATION}' OR application_name = 'refloat' AND datname = 'postgres'), false)`;
const END_WAITERS =
  "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE relation = 'pg_db_role_setting'::regclass AND NOT granted";

/** Keeps clients out of the live server by a lock alone. New ones wait, and are let in if the task dies or freezes. */
export class Fence {
  /** The one session that can read all shared catalogs meanwhile. */
  readonly holder: Link;
  readonly #source: Source;
  readonly #ping: NodeJS.Timeout;

  private constructor(source: Source, holder: Link) {
    this.#source = source;
    this.holder = holder;
    this.#ping = setInterval(() => holder.query("SELECT").catch(() => {}), PING_MS);
  }

  /** Undefined if the lock cannot be had at present. */
  static async close(source: Source, holder: Link): Promise<Fence | undefined> {
    try {
      await holder.query(LOCK);
      return new Fence(source, holder);
    } catch (error) {
      if (codeOf(error) !== "55P03") throw error;
      return undefined;
    }
  }

  /** Ends every client's session, and waits until they are gone. False if there was none. */
  async evict(): Promise<boolean> {
    const { control, links } = this.#source;
    let found = false;
    for (; (await control.query(END_SESSIONS)).length > 0; found = true)
      await sleep(2, undefined, { signal: links.signal });
    return found;
  }

  /** A server that was asked for a smart shutdown would serve those who wait, and wait for them in turn. */
  async turnAway(): Promise<void> {
    await this.#source.control.query(END_WAITERS).catch(() => {});
  }

  open(): void {
    clearInterval(this.#ping);
    this.holder.close();
  }
}
