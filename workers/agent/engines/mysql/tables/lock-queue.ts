import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../../../../shared/errors.ts";
import type { Session } from "../server/session.ts";
import { sendBatch } from "./batch.ts";
import type { LiveServer } from "./live-server.ts";

const QUEUEING_MS = 10_000;

/**
 * Sessions that each wait with one statement for a locked table. The server serves them ahead of every client's write
 * once the lock is released. A statement waits for one table at a time, so each table needs a session of its own.
 */
export class LockQueue {
  private readonly live: LiveServer;
  private readonly sessions: { session: Session; id: string }[];

  private constructor(live: LiveServer, sessions: { session: Session; id: string }[]) {
    this.live = live;
    this.sessions = sessions;
  }

  static async open(live: LiveServer, size: number): Promise<LockQueue> {
    await checkConnections(live, size);
    const sessions = [];
    while (sessions.length < size) {
      const session = await live.openWriter();
      sessions.push({ session, id: await session.value("SELECT CONNECTION_ID()") });
    }
    return new LockQueue(live, sessions);
  }

  /** Returns once all are waiting. Each outcome settles when its statement has run, to its error if it had one. */
  async enqueue(statements: readonly string[]): Promise<{ outcomes: Promise<unknown>[] }> {
    const outcomes = this.sessions.map(({ session }, at) =>
      sendBatch(session, statements.slice(at, at + 1)).catch((error: unknown) => error),
    );
    const ids = this.sessions.slice(0, statements.length).map(({ id }) => Number(id));
    const sql =
      "SELECT COUNT(*) FROM information_schema.processlist WHERE id IN (?) AND state = 'Waiting for table metadata lock'";
    const deadline = performance.now() + QUEUEING_MS;
    while (ids.length > 0 && Number(await this.live.session.value(sql, [ids])) < ids.length) {
      if (performance.now() > deadline) throw new Error("the statements of the swap did not queue for their tables");
      await sleep(1);
    }
    return { outcomes };
  }

  /** Releases whatever the statements have locked. */
  close(): void {
    for (const { session } of this.sessions) session.close();
  }
}

/** Leaves at least as many connections to clients as it takes. */
async function checkConnections({ session }: LiveServer, size: number): Promise<void> {
  const { threads_connected: used } = await session.globals("STATUS", ["Threads_connected"]);
  const enough = Number(used) + 2 * size;
  if (Number(await session.value("SELECT @@max_connections")) >= enough) return;
  throw new Refusal(
    "TableBusy",
    `On MariaDB this swap takes ${size} connections for a moment. Run SET GLOBAL max_connections = ${enough + 50}, and create the restore again.`,
  );
}
