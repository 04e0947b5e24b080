import { formatLsn } from "../../../../../shared/engines/postgres/lsn.ts";
import { scanWal, walFactsOf } from "../../../../../shared/engines/postgres/scan-wal.ts";
import type { Relation, WalFacts, WalNotes } from "../../../../../shared/engines/postgres/wal-notes.ts";
import {
  type OpenSegment,
  readSegmentHeader,
  readWalNotes,
  type Segment,
  segmentDamaged,
  writeSegment,
} from "../../../../../shared/repository/segment.ts";
import { mapAll } from "../../../../../shared/storage/map-in-order.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";
import { blame, copyEach, type Merging, mergedHeader, SEGMENTS_AT_ONCE } from "../../../archive/merge-segments.ts";

export const walMerging: Merging = {
  async merge(store, timeline, sources, signal) {
    const header = await mergedHeader(store, timeline, sources);
    const all = await mapAll(sources, { limit: SEGMENTS_AT_ONCE, signal }, (source) =>
      readFacts(store, source).catch(blame(source)),
    );
    const [first, last] = [all[0], all.at(-1)] as [Described, Described];
    const xids = all.flatMap(({ facts }) => facts.xids ?? []);
    const wal: WalFacts = {
      ...first.facts,
      last: last.facts.last,
      xids: xids.length > 0 ? [Math.min(...xids), Math.max(...xids)] : undefined,
    };
    const notes = {
      open: first.notes.open,
      names: changedNames(all),
      restorePoints: all.flatMap((one) => one.notes.restorePoints),
    };
    let at = header.before.size;

    async function* copy(source: Segment, open: OpenSegment): AsyncGenerator<Buffer> {
      if (open.header.timeline !== timeline || open.header.wal?.systemId !== wal.systemId || source.from > at)
        throw segmentDamaged(store, source, `it does not go on from ${formatLsn(at)} of timeline ${timeline}`);
      for await (const chunk of scanWal(store, source, open)) {
        signal.throwIfAborted();
        const bytes = chunk.bytes.subarray(at - chunk.at);
        at += bytes.length;
        if (bytes.length > 0) yield bytes;
      }
    }

    const size = sources.reduce((sum, source) => sum + source.size, 0);
    await writeSegment(store, { ...header, wal }, { size, notes, bytes: copyEach(store, sources, signal, copy) });
  },

  async contents(store, segment, open, signal) {
    await readWalNotes(store, segment, open.header);
    for await (const _ of scanWal(store, segment, open)) signal.throwIfAborted();
    return open.header.after.minus(open.header.before);
  },
};

interface Described {
  facts: WalFacts;
  notes: WalNotes;
}

async function readFacts(store: ObjectStore, segment: Segment): Promise<Described> {
  const header = await readSegmentHeader(store, segment);
  return { facts: walFactsOf(store, segment, header), notes: await readWalNotes(store, segment, header) };
}

/** Each name only where it first appears or changes. */
function changedNames(all: Described[]): WalNotes["names"] {
  const known = new Map<string, string>();
  const isNews = ([file, relation]: [string, Relation]): boolean => {
    const [before, now] = [known.get(file), JSON.stringify(relation)];
    known.set(file, now);
    return before !== now;
  };
  return all
    .flatMap(({ notes }) => notes.names)
    .map(([lsn, relations]): WalNotes["names"][number] => [
      lsn,
      Object.fromEntries(Object.entries(relations).filter(isNews)),
    ])
    .filter(([, relations]) => Object.keys(relations).length > 0);
}
