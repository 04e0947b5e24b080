import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { percentile } from "../figures.ts";
import type { Mariadb } from "./mariadb.ts";
import { ROWS_PER_TABLE, TABLES } from "./shop.ts";

const CLIENTS = 4;
/** Recent orders are the busy ones, and they fit in the buffer pool. */
const BUSY_ROWS = Math.min(ROWS_PER_TABLE, 50_000);

export type Load = Awaited<ReturnType<typeof startLoad>>;

/** Clients that read one order and change another, each transaction as soon as the last has committed. */
export async function startLoad(server: Mariadb) {
  let latencies: number[] = [];
  let running = true;
  const connections = await Promise.all(Array.from({ length: CLIENTS }, server.connect));
  const clients = connections.map(async (connection) => {
    const id = () => randomInt(BUSY_ROWS) + 1;
    while (running) {
      const startedAt = performance.now();
      await connection.query(
        `BEGIN; SELECT total FROM ${TABLES[0]} WHERE id = ?; UPDATE ${TABLES[0]} SET total = ? WHERE id = ?; COMMIT`,
        [id(), randomInt(50_000) / 100, id()],
      );
      latencies.push(performance.now() - startedAt);
    }
    await connection.end();
  });

  async function during(work: () => Promise<unknown>) {
    latencies = [];
    const startedAt = performance.now();
    await work();
    const seconds = (performance.now() - startedAt) / 1000;
    const perSecond = latencies.length / seconds;
    return { seconds, perSecond, p99: percentile(latencies, 0.99), longest: percentile(latencies, 1) };
  }

  return {
    during,
    for: (seconds: number) => during(() => sleep(seconds * 1000)),
    async stop() {
      running = false;
      await Promise.all(clients);
    },
  };
}
