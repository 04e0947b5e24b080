import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { startProgram } from "../../../shared/process/run-program.ts";
import { openBackup } from "../../../shared/repository/open-backup.ts";
import { despiteCompaction } from "../../../shared/repository/open-segments.ts";
import { listSegments, openSegment } from "../../../shared/repository/segment.ts";
import { snapshotFolders } from "../../../shared/repository/snapshot-layout.ts";
import type { PitrInput } from "../../../workers/agent/restore/request.ts";
import { restoreInto } from "../../../workers/agent/restore/restore-into.ts";
import { ENGINES } from "../engines/all.ts";
import type { Site } from "../rig/site.ts";
import type { Commit } from "./rows.ts";

export const LEDGER = "SELECT n, token FROM shop.ledger ORDER BY n";

/** Unpacks a backup with stock tar, starts a stock server on it, and reads it. */
export function readBackup(site: Site, folder: string) {
  return inScratch(async (dir) => {
    await unpack(site, folder, dir);
    return ENGINES[site.engine].readFolder(dir, LEDGER);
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

function readRestored(site: Site, folder: string, pitr?: PitrInput) {
  const { storage, readSecret } = site;
  return inScratch(async (dir) => {
    const context = {
      engine: ENGINES[site.engine].agent,
      readSecret,
      report() {},
      signal: new AbortController().signal,
    };
    await restoreInto({ dir, backup: { storage, folder }, pitr }, context);
    return ENGINES[site.engine].readFolder(dir, LEDGER);
  });
}

/** Lays an upgrade's snapshot out with stock tar, and lets PostgreSQL 14 recover it. */
export function readSnapshot(site: Site, folder: string) {
  return inScratch(async (dir) => {
    for (const half of Object.values(snapshotFolders(folder))) await unpack(site, half, dir);
    return (await ENGINES.postgres.readFolder(dir, LEDGER)).rows;
  });
}

/** Those of the acknowledged commits whose rows are in no stored segment of their server's timeline. */
export async function unarchived({ store }: Site, commits: Commit[]) {
  let missing = commits.filter(({ acknowledged }) => acknowledged);
  for (const timeline of new Set(missing.map(({ server }) => server))) {
    await despiteCompaction(async () => {
      for (const segment of (await listSegments(store, timeline)).reverse()) {
        if (!missing.some(({ server }) => server === timeline)) return;
        const log = await buffer((await openSegment(store, segment)).bytes());
        // A header of a page of WAL may part a token.
        missing = missing.filter(({ token }) => !log.includes(token.slice(0, 18)) && !log.includes(token.slice(18)));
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

export async function inScratch<T>(use: (dir: string) => Promise<T>) {
  const root = mkdtempSync(join(String(process.env.TMPDIR), "copy-"));
  try {
    mkdirSync(join(root, "data"));
    return await use(join(root, "data"));
  } finally {
    rmSync(root, { recursive: true, force: true, maxRetries: 10 });
  }
}
