import { type Endpoint, namesOf, type Query, queryServer } from "../../engines/postgres/session.ts";

/** Shorter than a wait for a lock, and out of step with the pauses between those. */
const EVERY_MS = 400;
const HOLDERS = `SELECT coalesce('process ' || nullif(pid, 0), 'a prepared transaction') AS name
  FROM unnest(pg_blocking_pids($1)) pid`;

/** Takes words such as "process 42". */
export type OnHolder = (holder: string) => void;

/** Does work in the session of `query`, and meanwhile tells who has a lock that it waits for. */
export async function tellingLockHolder<T>(
  server: Endpoint,
  query: Query,
  onHolder: OnHolder,
  work: () => Promise<T>,
): Promise<T> {
  const [own] = await query<{ pid: number }>("SELECT pg_backend_pid() AS pid");
  const look = async (): Promise<void> => {
    // A server that has no connection to spare only costs the name.
    const [holder] = namesOf(await queryServer<{ name: string }>(server, HOLDERS, [own?.pid]).catch(() => []));
    if (holder && isWorking) onHolder(holder);
  };
  let isWorking = true;
  const looks = setInterval(look, EVERY_MS);
  return work().finally(() => {
    isWorking = false;
    clearInterval(looks);
  });
}
