import { randomUUID } from "node:crypto";
import { GtidSet } from "../../shared/recovery/gtid-set.ts";
import { writeManifest } from "../../shared/repository/manifest.ts";
import { writeParts } from "../../shared/repository/parts.ts";
import { listSegments, writeSegment } from "../../shared/repository/segment.ts";
import { writeHead } from "../../shared/repository/timeline.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import { chunked, noise } from "./bytes.ts";
import { database, upTo } from "./numbered-history.ts";
import { keysOf } from "./operations.ts";

export const HOUR = 3_600_000;
export const START = Date.now();
/** Transaction N committed 100 - N hours ago. */
export const timeOf = (n: number) => START - (100 - n) * HOUR;

/** One timeline whose backups and segments are sound, and hold no real data. */
export function history(store: ObjectStore) {
  const timeline = randomUUID();
  return {
    timeline,
    headKey: `timelines/${timeline}/head.json`,
    async backUp(n: number) {
      const consistentAt = new Date(timeOf(n)).toISOString();
      const folder = `db-${consistentAt.slice(0, 19).replace("T", "-")}-full`;
      const stored = await writeParts(store, folder, chunked(noise(1000, n)));
      const fields = { format: 1, owner: folder, engine: "mariadb", version: "11.4", container: "tar" } as const;
      const point = { database, timeline, position: `0:1-${n}`, consistentAt };
      await writeManifest(store, folder, { ...fields, ...point, settings: {}, ...stored });
      return { folder, keys: await keysOf(store, `${folder}/`) };
    },
    async archive(from: number, to: number, marks = {}) {
      const [before, after] = [from ? upTo(from) : GtidSet.EMPTY, upTo(to)];
      const header = { timeline, before, after, lastCommitAt: new Date(timeOf(to)).toISOString() };
      await writeSegment(store, header, { size: 1, bytes: chunked(Buffer.from("x")) });
      await writeHead(store, timeline, { database, position: after, ...marks });
      return (await listSegments(store, timeline)).at(-1)?.key as string;
    },
  };
}
