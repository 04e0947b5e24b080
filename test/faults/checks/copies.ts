import { chmodSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { type Connection, createConnection } from "mysql2/promise";
import pg from "pg";
import { poll } from "../../../infra/stack/poll.ts";
import { Refusal } from "../../../shared/errors.ts";
import { type Program, startProgram } from "../../../shared/process/run-program.ts";
import { openBackup } from "../../../shared/repository/open-backup.ts";
import { despiteCompaction } from "../../../shared/repository/open-segments.ts";
import { listSegments, openSegment } from "../../../shared/repository/segment.ts";
import { snapshotFolders } from "../../../shared/repository/snapshot-layout.ts";
import { mysqlEngine } from "../../../workers/agent/engines/mysql/mysql-engine.ts";
import type { PitrInput } from "../../../workers/agent/restore/request.ts";
import { restoreInto } from "../../../workers/agent/restore/restore-into.ts";
import { unprivileged } from "../../../workers/platform/local/unprivileged.ts";
import { postgresBin } from "../../support/programs.ts";
import type { Site } from "../rig/site.ts";
import type { Commit, Row } from "./rows.ts";

export const LEDGER = "SELECT n, token FROM shop.ledger ORDER BY n";

export async function query<T = Row>(connection: Connection, sql: string) {
  return (await connection.query({ sql, rowsAsArray: true }))[0] as T[];
}

/** Unpacks a backup with stock tar, starts a stock server on it, and reads it. */
export function readBackup(site: Site, folder: string) {
  return inScratch(async (dir) => {
    await unpack(site, folder, dir);
    return readMysqlFolder(dir);
  });
}

/** The same after Refloat has rolled the backup forward to the end of the archive, from the bucket alone. */
export function readLatest(site: Site, folder: string) {
  const archives = { current: [site.storage], former: [] };
  return readRestored(site, folder, { target: { type: "latest" }, crossGaps: false, archives });
}

/** Its server may have been killed, so it needs the recovery that Refloat gives it. */
export function readSafetyBackup(site: Site, folder: string) {
  return readRestored(site, folder);
}

function readRestored({ storage, readSecret }: Site, folder: string, pitr?: PitrInput) {
  return inScratch(async (dir) => {
    const context = { engine: mysqlEngine, readSecret, report() {}, signal: new AbortController().signal };
    await restoreInto({ dir, backup: { storage, folder }, pitr }, context);
    return readMysqlFolder(dir);
  });
}

/** Lays an upgrade's snapshot out with stock tar, and lets PostgreSQL 14 recover it. */
export function readSnapshot(site: Site, folder: string) {
  return inScratch(async (dir) => {
    for (const half of Object.values(snapshotFolders(folder))) await unpack(site, half, dir);
    chmodSync(dir, 0o700);
    const [program, ...args] = await unprivileged()([
      join(postgresBin(14), "postgres"),
      "-D",
      dir,
      "-h",
      "",
      "-k",
      dir,
    ]);
    return whileRunning(startProgram(program, args), "SIGQUIT", async () => {
      const client = new pg.Client({ host: dir, port: 5432, user: "postgres", database: "postgres" });
      await client.on("error", () => {}).connect();
      return (await client.query({ text: LEDGER, rowMode: "array" }).finally(() => client.end())).rows as Row[];
    });
  });
}

/** Those of the acknowledged commits whose rows are in no stored segment of their server's timeline. */
export async function unarchived({ store }: Site, commits: Commit[]) {
  let missing = commits.filter(({ acknowledged }) => acknowledged);
  for (const timeline of new Set(missing.map(({ server }) => server))) {
    await despiteCompaction(async () => {
      for (const segment of (await listSegments(store, timeline)).reverse()) {
        if (!missing.some(({ server }) => server === timeline)) return;
        const binlog = await buffer((await openSegment(store, segment)).bytes());
        missing = missing.filter(({ token }) => !binlog.includes(token));
      }
    });
  }
  return missing;
}

async function unpack({ store }: Site, folder: string, dir: string) {
  const tar = startProgram("tar", ["-x", "--no-same-owner", "--ignore-zeros", "-C", dir]);
  await pipeline((await openBackup(store, folder)).read(), tar.child.stdin as Writable);
  await tar.ended;
}

function readMysqlFolder(dir: string) {
  const socketPath = join(dir, "socket");
  const options = [
    ...[`datadir=${dir}`, `socket=${socketPath}`, "user=root", "skip-grant-tables", "skip-log-bin", "mysqlx=OFF"],
    ...["tls-version=", "auto-generate-certs=OFF", "caching-sha2-password-auto-generate-rsa-keys=OFF"],
    ...["sha256-password-auto-generate-rsa-keys=OFF", "gtid-mode=ON", "enforce-gtid-consistency=ON"],
  ];
  const server = startProgram("mysqld", ["--no-defaults", ...options.map((it) => `--${it}`)]);
  return whileRunning(server, "SIGKILL", async () => {
    const connection = await createConnection({ socketPath, user: "root" });
    try {
      const [[position = ""] = []] = await query<string[]>(connection, "SELECT @@global.gtid_executed");
      return { rows: await query(connection, LEDGER), position };
    } finally {
      connection.destroy();
    }
  });
}

async function whileRunning<T>({ child, ended, errors }: Program, stop: NodeJS.Signals, read: () => Promise<T>) {
  try {
    return await poll("a server on the copy to answer", () => {
      if (child.exitCode === null && child.signalCode === null) return read();
      throw new Refusal("CopyWillNotStart", `No server starts on the copy: ${errors().slice(-1500)}`);
    });
  } finally {
    child.kill(stop);
    await ended.catch(() => {});
  }
}

async function inScratch<T>(use: (dir: string) => Promise<T>) {
  const root = mkdtempSync(join(String(process.env.TMPDIR), "copy-"));
  try {
    mkdirSync(join(root, "data"));
    return await use(join(root, "data"));
  } finally {
    rmSync(root, { recursive: true, force: true, maxRetries: 10 });
  }
}
