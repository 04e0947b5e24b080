import { randomUUID } from "node:crypto";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { MARK_PATTERN, markTable, timelineOfMark } from "../../../../../shared/engines/mysql/timeline-mark.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { newTimeline } from "../../../../../shared/recovery/timeline-id.ts";
import { unlessMissing } from "../../../../../shared/storage/files.ts";
import { QUERY_TIMEOUT_MS, type Session } from "./session.ts";

const LOCK_SECONDS = 10;
const COMMENT = "Names the history that Refloat keeps of this database. Do not drop it.";

/** The timelines that the server's marks name, whichever database made them. */
export async function readMarks(session: Session): Promise<string[]> {
  const rows = await session.query("SHOW TABLES FROM mysql LIKE ?", [MARK_PATTERN], QUERY_TIMEOUT_MS);
  return rows.flatMap((row) => timelineOfMark(Object.values(row)[0] ?? "") ?? []);
}

/** Empty for a server that has no mark of its own database. */
export async function readMark(session: Session, prefix: string): Promise<string> {
  const [own, another] = (await readMarks(session)).filter((timeline) => timeline.startsWith(prefix));
  // A dump of an earlier timeline has been loaded, so neither is true.
  return another ? "" : (own ?? "");
}

export async function readStoredMark(dataDir: string): Promise<string | undefined> {
  const files = (await unlessMissing(readdir(join(dataDir, "mysql")))) ?? [];
  const [only, another] = new Set(files.flatMap((file) => timelineOfMark(file.replace(/\.(ibd|frm)$/, "")) ?? []));
  return another ? undefined : only;
}

/** Leaves the server with this mark alone, or with none. */
export async function setMark(session: Session, timeline: string | undefined): Promise<void> {
  const marks = await readMarks(session);
  const others = marks.filter((mark) => mark !== timeline).map(tableOf);
  if (timeline && !marks.includes(timeline)) {
    const old = others.pop();
    // MySQL has no file for a table but its tablespace.
    const ownFile = (await session.value("SELECT VERSION()")).includes("MariaDB")
      ? ""
      : "TABLESPACE = innodb_file_per_table";
    if (old) await session.query(`RENAME TABLE ${old} TO ${tableOf(timeline)}`);
    else
      await session.query(
        `CREATE TABLE ${tableOf(timeline)} (id INT PRIMARY KEY) ENGINE = InnoDB ${ownFile} COMMENT = '${COMMENT}'`,
      );
  }
  for (const table of others) await session.query(`DROP TABLE IF EXISTS ${table}`);
}

/** Begins a timeline on a primary that is on none of its database's. It does nothing where members are not replicas. */
export async function ensureMark(session: Session): Promise<void> {
  const prefix = session.replicated?.database;
  if (!prefix) return;
  const marks = await readMarks(session);
  if (marks.length === 1 && marks[0]?.startsWith(prefix)) return;
  if ((await session.value("SELECT @@global.read_only")) !== "0") {
    const why = "The server is read-only, and Refloat has to create one empty table in its database mysql, once.";
    throw new Refusal("ServerReadOnly", `${why} Turn read_only off, if this is the primary.`);
  }
  // The archiver and the first backup come here at the same time.
  await withMarkLock(session, async () =>
    setMark(session, (await readMark(session, prefix)) || newTimeline(prefix, randomUUID())),
  );
}

export async function withMarkLock(session: Session, change: () => Promise<void>): Promise<void> {
  if ((await session.value("SELECT GET_LOCK('refloat_timeline', ?)", [LOCK_SECONDS])) !== "1")
    throw new Error("another task is naming the server's timeline");
  await change().finally(() => session.query("DO RELEASE_LOCK('refloat_timeline')"));
}

function tableOf(timeline: string): string {
  return `mysql.${markTable(timeline)}`;
}
