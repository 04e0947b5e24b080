import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Readable, Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { startProgram } from "../../../run-program.ts";
import type { PrivateServer } from "./private-server.ts";

export const ZONE_FOLDER = "/usr/share/zoneinfo";

export function hasZoneFiles(): boolean {
  return existsSync(join(ZONE_FOLDER, "UTC"));
}

/** Such as `Europe/Paris`, which a server knows only from its time zone tables. */
export function isNamedZone(zone: string | undefined): boolean {
  return Boolean(zone) && !/^(SYSTEM|[+-]\d+:\d+)$/i.test(zone ?? "");
}

/** Fills the time zone tables from the system's files, unless they have rows. */
export async function loadTimeZones(server: PrivateServer, signal: AbortSignal): Promise<void> {
  const { installation, session, login, socket } = server;
  if (await session.value("SELECT 1 FROM mysql.time_zone_name LIMIT 1")) return;
  const converter = installation.engine === "mariadb" ? "mariadb-tzinfo-to-sql" : "mysql_tzinfo_to_sql";
  const sql = startProgram(converter, [ZONE_FOLDER], { signal, stdio: ["ignore", "pipe", "pipe"] });
  const client = startProgram(installation.client, [login, `--socket=${socket}`, "mysql"], {
    signal,
    stdio: ["pipe", "ignore", "pipe"],
  });
  // A pipe breaks when a program gives up, and that program tells why.
  await pipeline(sql.child.stdout as Readable, client.child.stdin as Writable).catch(() => {});
  await client.ended;
  await sql.ended;
}
