import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import pg from "pg";
import { ARCHIVE_SLOT } from "../../../../../shared/engines/postgres/archive-slot.ts";
import { quoteIdentifier } from "../../../../../shared/engines/postgres/relation-name.ts";
import { abridged, firstFew } from "../../../../../shared/format.ts";
import type { ReadSecret } from "../../../../../shared/kube/secret-ref.ts";
import type { Purpose } from "../../../restore/request.ts";
import { type Endpoint, namesOf, withSession } from "../session.ts";
import type { Home } from "./workspace.ts";

/* What makes a copy the data of a server that Refloat does not start itself. */

/** With the copy's own configuration, a second server would act as the first one does. */
const APART = `
# Added by Refloat, so that this copy leaves its original's archive, replicas and jobs alone.
archive_mode = 'off'
primary_conninfo = ''
synchronous_standby_names = ''
cron.launch_active_jobs = 'off'
`;

/** DROP DATABASE marks its database invalid outside its transaction, before it deletes any file. */
const REOPEN = `UPDATE pg_database SET datconnlimit = -1 WHERE datconnlimit = -2 AND pg_database_size(oid) > 0
  RETURNING datname AS name`;

/** Returns what the user must know before relying on the copy, as sentences. */
export async function takeOver(
  server: Endpoint,
  purpose: Purpose,
  home: Home | undefined,
  readSecret: ReadSecret,
): Promise<string[]> {
  const { replicated, clone, passwords } = purpose;
  const isApart = clone || !replicated;
  return withSession(server, "postgres", async (query) => {
    for (const [user, ref] of Object.entries(passwords)) {
      const password = ref && (await readSecret(ref));
      const isOwn = user === replicated?.user;
      const isThere = (await query("SELECT FROM pg_roles WHERE rolname = $1", [user])).length > 0;
      if (password === undefined || !(isThere || isOwn)) continue;
      const rights = isOwn ? "SUPERUSER LOGIN VALID UNTIL 'infinity'" : "";
      await query(
        `${isThere ? "ALTER" : "CREATE"} ROLE ${quoteIdentifier(user)} ${rights} PASSWORD ${pg.escapeLiteral(password)}`,
      );
    }
    const list = async (sql: string): Promise<string[]> => namesOf(await query<{ name: string }>(sql));
    const named = (names: string[], sentence: (list: string) => string): string[] =>
      names.length > 0 ? [sentence(abridged(firstFew(names), 400))] : [];
    const reopened = await list(REOPEN);
    const subscriptions = await list("SELECT subname AS name FROM pg_subscription WHERE subenabled");
    // Without a slot's name, dropping the copy's subscription cannot drop the original's slot.
    if (isApart) await query("UPDATE pg_subscription SET subenabled = false, subslotname = NULL");
    const slots = await list("SELECT slot_name AS name FROM pg_replication_slots");
    // The archiver has yet to read this timeline's first records.
    if (home?.slots.includes(ARCHIVE_SLOT) && !slots.includes(ARCHIVE_SLOT))
      await query("SELECT pg_create_physical_replication_slot($1, true)", [ARCHIVE_SLOT]);
    return [
      ...named(
        reopened,
        (names) => `These databases were about to be dropped, and are open again with no connection limit: ${names}.`,
      ),
      ...named(subscriptions, (names) =>
        isApart
          ? `Switched off in the copy: the subscriptions ${names}.`
          : `The subscriptions ${names} go on from where their publishers are now, so they lack what came since this point. Copy their tables again.`,
      ),
      ...named(
        (home?.slots ?? []).filter((name) => !name.startsWith("refloat_") && !slots.includes(name)),
        (names) =>
          `No backup holds replication slots, so these are gone, unless a replica is given its own again: ${names}.`,
      ),
      ...named(
        await list("SELECT quote_literal(gid) AS name FROM pg_prepared_xacts"),
        (names) =>
          `Transactions were prepared at that point and hold their locks: ${names}. End each with COMMIT PREPARED or ROLLBACK PREPARED.`,
      ),
    ];
  });
}

export async function keepApart(dataDir: string): Promise<void> {
  await appendFile(join(dataDir, "postgresql.auto.conf"), APART, { mode: 0o600 });
  // Bitnami's image keeps these elsewhere, and no server starts without them.
  await appendFile(join(dataDir, "postgresql.conf"), "", { mode: 0o600 });
}
