import { stat } from "node:fs/promises";
import { formatBytes } from "../../../../shared/format.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { type Endpoint, inEachDatabase } from "../../engines/postgres/session.ts";
import { folderBytes, freeBytes } from "../../files/free-space.ts";
import { blocker } from "../../protocol/findings.ts";
import { RESERVE_BYTES } from "../online/patrol.ts";
import type { Site, UpgradeInput } from "../site.ts";
import { relationRoots, walOf } from "../volume/external-folders.ts";

export interface Need {
  path: string;
  bytes: number;
}

/** An empty data folder, less its WAL. */
const EMPTY_FOLDER_BYTES = 48 * 2 ** 20;
const WAL_SEGMENTS = 3;
// Large objects are handed over like tables.
const CATALOG_BYTES = `
  SELECT sum(pg_total_relation_size(oid))::float8 AS bytes FROM pg_class
  WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND NOT relisshared AND relname <> 'pg_largeobject'`;

/** Adds up the needs of each filesystem, and describes those that it cannot meet. */
export async function shortages(needs: readonly Need[]): Promise<string[]> {
  const devices = new Map<number, Need>();
  for (const { path, bytes } of needs) {
    const { dev } = await stat(path);
    devices.set(dev, { path: devices.get(dev)?.path ?? path, bytes: (devices.get(dev)?.bytes ?? 0) + bytes });
  }
  const found: string[] = [];
  for (const { path, bytes } of devices.values()) {
    const free = await freeBytes(path);
    if (bytes > free) found.push(`${formatBytes(bytes)} on the volume of ${path}, where ${formatBytes(free)} is free`);
  }
  return found;
}

export interface Space {
  findings: Finding[];
  /** Without room for the new catalogs, even a rehearsal could fill the volume under the serving database. */
  roomToRehearse: boolean;
  /** All tables and indexes. */
  bytes: number;
}

export async function checkSpace(
  site: Site,
  { method, snapshotting, online }: UpgradeInput & { snapshotting?: boolean; online?: object },
  old: Endpoint,
  segmentBytes: number,
): Promise<Space> {
  const home = site.old.path;
  const catalogs = sum(await inEachDatabase(old, (query) => query<{ bytes: number }>(CATALOG_BYTES)));
  // Loading the catalogs writes them twice: to their files and to the WAL.
  const walBytes = WAL_SEGMENTS * segmentBytes + catalogs;
  const folder = { path: home, bytes: EMPTY_FOLDER_BYTES + catalogs };
  const wal = { path: (await walOf(site.old)) ?? home, bytes: walBytes };
  const tables: Need[] = [];
  for (const { path } of await relationRoots(site)) tables.push({ path, bytes: await folderBytes(path) });

  // A rehearsal has the schema twice: on the old version and on the new.
  const cramped = await shortages([{ path: home, bytes: 2 * (folder.bytes + walBytes) }]);
  const forFolder = cramped.length > 0 ? cramped : await shortages([folder, wal]);
  const forCopy = await shortages([
    folder,
    wal,
    ...tables,
    ...(online ? [{ path: home, bytes: 2 * RESERVE_BYTES }] : []),
  ]);
  const space = { roomToRehearse: cramped.length === 0, bytes: sum(tables) };
  const finding = (what: string, short: string[], mend: string): Finding =>
    blocker("FreeSpace", `${what} needs ${short.join(", and ")}.`, mend);

  if (forFolder.length > 0)
    return { ...space, findings: [finding("The new folder", forFolder, "Enlarge the volume.")] };
  if (forCopy.length === 0) return { ...space, findings: [] };
  if (online)
    return { ...space, findings: [finding("A copy", forCopy, "Enlarge the volume, or upgrade without spec.online.")] };
  if (method === "Copy" || method === "CopyFileRange") {
    return {
      ...space,
      findings: [finding("A copy", forCopy, "Enlarge the volume, or set spec.transferMethod to Link.")],
    };
  }
  const back = finding("Going back from the snapshot", forCopy, "Enlarge the volume first to keep that way open.");
  return { ...space, findings: snapshotting ? [{ ...back, severity: "warning" }] : [] };
}

function sum(items: readonly { bytes: number }[]): number {
  return items.reduce((total, { bytes }) => total + bytes, 0);
}
