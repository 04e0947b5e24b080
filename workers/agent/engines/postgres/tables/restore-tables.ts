import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Readable, Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import type { RelationCopy } from "../../../../../shared/engines/postgres/relation-copies.ts";
import { quoteIdentifier, showRelation } from "../../../../../shared/engines/postgres/relation-name.ts";
import { codeOf, Refusal } from "../../../../../shared/errors.ts";
import { lastLines, ProgramFailed, startProgram } from "../../../../../shared/process/run-program.ts";
import { withinRoom } from "../../../files/room.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { archiveNewest, readLiveEnds } from "../../../restore/live-end.ts";
import { type CopiedTables, type HoldingInput, liveRoom, type TablesInput } from "../../../restore/tables.ts";
import { type DataFolder, UNTRANSLATED } from "../../../upgrade/site.ts";
import type { EngineContext } from "../../engine.ts";
import { listDatabases } from "../archive/name-book.ts";
import { withSocketDir } from "../private-server.ts";
import { withScratchServer } from "../restore/copy-server.ts";
import { withPrimary } from "../server/primary.ts";
import type { Session } from "../server/session.ts";
import { clientEnv, type Endpoint, LOGIN_REFUSED, withSession } from "../session.ts";
import { type Chosen, chooseItems } from "./choose.ts";
import { forVersion } from "./older-server.ts";
import { countRows, prepareDump, taken } from "./rename.ts";
import { NOTES_TABLE } from "./ties.ts";

/*
 * Whatever comes back appears in one transaction, together with a receipt: an empty schema whose comment is the result.
 * A task that is run again finds that, and copies nothing twice.
 */

const RESET =
  "RESET ALL; SET search_path = pg_catalog; SET client_encoding = 'UTF8'; SET standard_conforming_strings = on";

/** Restores into scratch space, and copies tables, schemas or a database from there into the live server. */
export async function restoreTables(input: TablesInput<RelationCopy>, task: EngineContext): Promise<CopiedTables> {
  const done = await withPrimary(input.access, task, ({ session }) => readReceipt(session, input.holdingSchema));
  if (done) return done;
  const ends = await readLiveEnds(input, task);
  await archiveNewest(input.live, task);
  await withScratchServer(input, ends, task, async ({ server, folder, copy, shortfall, context }) => {
    const chosen = await chooseItems(server, input.tables);
    const names = chosen.items.map(({ from, to }): [string, string] => [showRelation(from), showRelation(to)]);
    const result = { position: copy.position, omitted: "", shortfall, names };
    context.report({ message: `Copying ${names.map(([from]) => from).join(", ")} into the live server.` });
    await withinRoom(liveRoom(task.setting("dataDir")), context, (watched) =>
      withPrimary(input.access, watched, async ({ session, major }) => {
        const transfer = {
          copy: server,
          live: session,
          liveVersion: major,
          folder,
          holding: input.holdingSchema,
          result,
          signal: watched.signal,
        };
        await (chosen.items[0]?.from.schema ? copyRelations(chosen, transfer) : copyDatabase(chosen, transfer));
      }),
    );
  });
  const copied = await withPrimary(input.access, task, ({ session }) => readReceipt(session, input.holdingSchema));
  if (!copied) throw new Error("The live server does not show what was copied");
  return copied;
}

/** Drops the receipt, and a database that was not finished. Tells whether anything had got its name. */
export function tidyTables(
  { access, holdingSchema }: HoldingInput,
  context: AgentContext,
): Promise<{ published: boolean }> {
  return withPrimary(access, context, async ({ session }) => {
    await session.run(`DROP DATABASE IF EXISTS ${quoteIdentifier(holdingSchema)} WITH (FORCE)`);
    const holder = await findReceipt(session, holdingSchema);
    if (holder)
      await session.inDatabase(holder.database, (query) => query(`DROP SCHEMA ${quoteIdentifier(holdingSchema)}`));
    return { published: holder !== undefined };
  });
}

interface Transfer {
  copy: Endpoint;
  live: Session;
  liveVersion: number;
  folder: DataFolder;
  holding: string;
  result: Omit<CopiedTables, "rows">;
  signal: AbortSignal;
}

async function copyRelations({ database, into, items }: Chosen, transfer: Transfer): Promise<void> {
  const { copy, live, holding, result } = transfer;
  if (!(await listDatabases(live)).some(({ name }) => name === into)) {
    const mend = `Bring all of it back as ${showRelation({ database })}, or give the table a place in another database.`;
    throw new Refusal("DatabaseNotFound", `The live server has no database ${into}. ${mend}`);
  }
  const dump = await withSession(copy, database, (inCopy) =>
    withSession(live.endpoint, into, (inLive) => prepareDump(inCopy, inLive, items)),
  );
  const receipt = pg.escapeLiteral(JSON.stringify({ ...result, rows: dump.rows }));
  const notes = dump.remarks.map((remark) => `INSERT INTO ${NOTES_TABLE} VALUES (${pg.escapeLiteral(remark)})`);
  const comment = `BEGIN EXECUTE format('COMMENT ON SCHEMA %I IS %L', ${pg.escapeLiteral(holding)},
    ${receipt}::jsonb || jsonb_build_object('remarks', ARRAY(TABLE ${NOTES_TABLE}))); END`;
  const maker = quoteIdentifier(holding);
  // pg_dump passes over schemas once it is given a table.
  const runs = ["--schema=", "--table="]
    .map((flag) => dump.args.filter((arg) => arg.startsWith(flag)))
    .filter((args) => args.length > 0);
  await pipeDumps(
    transfer,
    { from: database, into, runs },
    {
      before: [
        "BEGIN",
        `CREATE SCHEMA ${quoteIdentifier(holding)}`,
        `CREATE TABLE ${NOTES_TABLE} (note text)`,
        ...dump.before,
        // A role of its own has no default privileges, which would add to the grants that the tables had.
        `CREATE ROLE ${maker} SUPERUSER`,
        `SET ROLE ${maker}`,
      ],
      after: [
        RESET,
        "RESET ROLE",
        `REASSIGN OWNED BY ${maker} TO CURRENT_USER`,
        `DROP ROLE ${maker}`,
        ...dump.after,
        ...notes,
        `DO ${pg.escapeLiteral(comment)}`,
        "COMMIT",
      ],
    },
  );
}

/** It is built under the holding name, and gets its own at the end. */
async function copyDatabase({ database, into }: Chosen, transfer: Transfer): Promise<void> {
  const { copy, live, holding, result } = transfer;
  const working = quoteIdentifier(holding);
  if ((await live.query("SELECT FROM pg_database WHERE datname = $1", [into])).length > 0)
    throw taken({ database: into }, 0);
  const rows = [await withSession(copy, database, (query) => countRows(query, null))];
  await withSession(copy, "template1", async (query) => {
    await query(`DROP DATABASE IF EXISTS ${working}`);
    await query(`ALTER DATABASE ${quoteIdentifier(database)} RENAME TO ${working}`);
  });
  await live.run(`DROP DATABASE IF EXISTS ${working} WITH (FORCE)`);
  await pipeDumps(
    transfer,
    { from: holding, into: "postgres", runs: [["--create"]] },
    { before: [], after: ["ANALYZE"] },
  );
  const receipt = pg.escapeLiteral(JSON.stringify({ ...result, rows, remarks: ["Its subscriptions are not copied."] }));
  await live.run(
    `ALTER DATABASE ${working} RENAME TO ${quoteIdentifier(into)}; CREATE SCHEMA ${working}; COMMENT ON SCHEMA ${working} IS ${receipt}`,
  );
}

/** `after` is sent only once every dump has ended well, so half a dump is never committed. */
async function pipeDumps(
  { copy, live, liveVersion, folder, signal }: Transfer,
  { from, into, runs }: { from: string; into: string; runs: string[][] },
  { before, after }: { before: string[]; after: string[] },
): Promise<void> {
  const script = (statements: string[]): string => statements.map((statement) => `${statement};\n`).join("");
  await withSocketDir(async (dir) => {
    const { ca } = live.endpoint.tls ?? {};
    if (ca) await writeFile(join(dir, "ca.crt"), ca);
    const env = {
      ...UNTRANSLATED,
      ...clientEnv({ ...live.endpoint, tls: ca ? { caFile: join(dir, "ca.crt") } : {} }, into),
      PGCLIENTENCODING: "UTF8",
    };
    // Terse errors quote no row.
    const psql = startProgram(
      join(folder.bin, "psql"),
      [
        "--no-psqlrc",
        "--no-password",
        "--quiet",
        "--set=ON_ERROR_STOP=1",
        "--set=VERBOSITY=terse",
        "--output=/dev/null",
      ],
      { env, signal },
    );
    async function* input(): AsyncGenerator<Buffer | string> {
      yield script(before);
      for (const args of runs) {
        const leftOut = ["--no-subscriptions", ...(args.includes("--create") ? [] : ["--no-publications"])];
        const dump = startProgram(
          join(folder.bin, "pg_dump"),
          ["--no-password", "--strict-names", ...leftOut, ...args],
          { env: { ...UNTRANSLATED, ...clientEnv(copy, from) }, signal },
        );
        try {
          yield* forVersion(dump.child.stdout as Readable, liveVersion);
          await dump.ended;
        } finally {
          dump.child.kill();
        }
      }
      yield script(after);
    }
    const [fed, ended] = await Promise.allSettled([pipeline(input(), psql.child.stdin as Writable), psql.ended]);
    signal.throwIfAborted();
    const failure = [fed, ended]
      .flatMap((one) => (one.status === "rejected" ? [one.reason] : []))
      .findLast((error, at) => error instanceof ProgramFailed || at === 0);
    if (!failure) return;
    // Status 2 is a lost connection, which may pass.
    if (!(failure instanceof ProgramFailed) || failure.status === 2 || failure.status === null) throw failure;
    const mend = "Mend that, or make a clone and take the tables from there.";
    throw new Refusal(
      "TableCopyFailed",
      `The server refused a step of the copy: ${lastLines(failure.output, 2)}. ${mend}`,
    );
  });
}

async function readReceipt(session: Session, holding: string): Promise<CopiedTables | undefined> {
  const found = await findReceipt(session, holding);
  return found && (JSON.parse(found.text) as CopiedTables);
}

async function findReceipt(session: Session, holding: string): Promise<{ database: string; text: string } | undefined> {
  const sql = "SELECT obj_description(oid, 'pg_namespace') AS text FROM pg_namespace WHERE nspname = $1";
  for (const { name: database } of await listDatabases(session)) {
    // Nothing was copied into a database that Refloat may not enter.
    const [found] = await session
      .inDatabase(database, (query) => query<{ text: string }>(sql, [holding]))
      .catch((error) => {
        if (LOGIN_REFUSED.includes(codeOf(error) ?? "")) return [];
        throw error;
      });
    if (found) return { database, text: found.text };
  }
  return undefined;
}
