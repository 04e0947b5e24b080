import type { BackupPoint } from "../repository/manifest-schema.ts";
import { afterReset, type Fork, type Head } from "../repository/timeline.ts";
import { type Catalog, inOrder, lastCommitOf, msOf, type Timeline } from "./timeline.ts";

/*
 * A server keeps its UUID when its GTIDs are reset, or when its files are put back to older ones. Records name the
 * UUID alone, so one UUID may stand for several numberings. This sorts the records into one timeline for each.
 */

/** What a record (a head, a fork or a backup) shows of its numbering. Times are the server's, in milliseconds, or 0. */
interface Sighting {
  firstBinlogAt: number;
  seenAt: number;
  /** When the reset that began this numbering was noticed, where its first binlog does not tell. */
  resetAt?: number;
  /** A reset closed this numbering's archive. With `renumbered`, the next numbering has another first binlog. */
  ended?: boolean;
  renumbered?: boolean;
}

type Numbering = Sighting & { timeline: Timeline };
type Point = Pick<BackupPoint, "timeline" | "consistentAt" | "firstBinlogAt">;

export class Numberings {
  readonly #byServer = new Map<string, Numbering[]>();

  addArchive(stored: Catalog, archive: number): void {
    const all = [...stored.values()].sort((a, b) => msOf(a.head?.reset?.at) - msOf(b.head?.reset?.at));
    for (const copy of all.filter(({ head, segments }) => head || segments.length > 0)) {
      const { id, head } = copy;
      const isNew = (other?: Timeline): boolean =>
        Boolean(head?.firstBinlogAt && other?.head?.firstBinlogAt !== head.firstBinlogAt);
      const next = stored.get(afterReset(id));
      const sighting = {
        firstBinlogAt: msOf(head?.firstBinlogAt),
        seenAt: Math.max(msOf(head?.completeUntil), lastCommitOf(copy)),
        resetAt: isNew(all.find((other) => afterReset(other.id) === id)) ? 0 : msOf(head?.reset?.at),
        ended: head?.rewritten,
        renumbered: Boolean(next?.head?.firstBinlogAt) && isNew(next),
      };
      const server = head?.reset?.server ?? id;
      const isElsewhere = ({ timeline }: Numbering): boolean => !timeline.copies?.some((it) => it.archive === archive);
      const twin = this.#of(server).findLast((known) => isElsewhere(known) && isSameNumbering(known, sighting));
      if (twin) absorb(twin, sighting);
      const { timeline } = twin ?? this.#add(server, sighting);
      timeline.head = furthest(timeline.head, head);
      timeline.segments = inOrder([...timeline.segments, ...copy.segments.map((it) => ({ ...it, archive }))]);
      timeline.copies = [...(timeline.copies ?? []), { archive, id }];
    }
  }

  /** The timeline that a restore began. Its parent is still named by its server. */
  addFork(server: string, fork: Fork, archive?: number): Timeline {
    const firstBinlogAt = msOf(fork.firstBinlogAt);
    const fits = (known: Numbering): boolean =>
      !known.timeline.head?.reset && (!firstBinlogAt || !known.firstBinlogAt || known.firstBinlogAt === firstBinlogAt);
    const { timeline } = this.#of(server).find(fits) ?? this.#add(server, { firstBinlogAt, seenAt: 0 });
    timeline.fork ??= fork;
    if (archive !== undefined && !timeline.copies?.some((copy) => copy.archive === archive))
      timeline.copies = [...(timeline.copies ?? []), { archive, id: server }];
    return timeline;
  }

  /** The timeline that a backup was taken on. One that no other record shows is added. */
  place({ timeline: server, consistentAt, firstBinlogAt }: Point): Timeline {
    const sighting = { firstBinlogAt: msOf(firstBinlogAt), seenAt: msOf(consistentAt) };
    const known = this.#of(server).findLast((numbering) => isSameNumbering(numbering, sighting));
    if (known && !known.ended) absorb(known, sighting);
    return (known ?? this.#add(server, sighting)).timeline;
  }

  /** The timeline that a server began with. */
  first(server: string): Timeline {
    const all = this.#of(server);
    const known = all.find(({ timeline }) => timeline.fork) ?? all.find(({ timeline }) => !timeline.head?.reset);
    return (known ?? this.#add(server, { firstBinlogAt: 0, seenAt: 0 })).timeline;
  }

  /** The timeline that a server was last seen on. */
  last(server: string): Timeline {
    const lastSeen = ({ seenAt, firstBinlogAt }: Numbering): number => Math.max(seenAt, firstBinlogAt);
    const open = this.#of(server).filter(({ ended }) => !ended);
    const [known] = open.toReversed().sort((a, b) => lastSeen(b) - lastSeen(a));
    return (known ?? this.#add(server, { firstBinlogAt: 0, seenAt: 0 })).timeline;
  }

  /** A timeline of this server that nothing leads into. */
  unknown(server: string): Timeline {
    return { id: afterReset(`${server}/unknown`), segments: [] };
  }

  /**
   * Gives each timeline its id. A server's only numbering has the server's UUID. One of several has an id made from
   * its beginning, which stays the same whichever of the others a reader knows of. Both lead to it in either case.
   */
  catalog(): Catalog {
    const catalog = new Map<string, Timeline>();
    const beginning = ({ firstBinlogAt, resetAt, seenAt }: Numbering): number => resetAt || firstBinlogAt || seenAt;
    for (const [server, numberings] of this.#byServer) {
      const oldestFirst = numberings.toSorted((a, b) => beginning(a) - beginning(b));
      for (const [at, { timeline, firstBinlogAt, resetAt = 0 }] of oldestFirst.entries()) {
        let own = server.slice(0, -12) + afterReset(`${server}/${firstBinlogAt}/${resetAt}`).slice(-12);
        while (catalog.has(own)) own = afterReset(own);
        const isFirst = at === 0 && !timeline.head?.reset;
        const isOnly = isFirst && numberings.length === 1;
        Object.assign(timeline, isOnly ? { alias: own } : { id: own, server, alias: isFirst ? server : undefined });
        catalog.set(timeline.id, timeline);
      }
    }
    return catalog;
  }

  #of(server: string): Numbering[] {
    return this.#byServer.get(server) ?? [];
  }

  #add(server: string, sighting: Sighting): Numbering {
    const numbering = { ...sighting, timeline: { id: server, segments: [] } };
    this.#byServer.set(server, [...this.#of(server), numbering]);
    return numbering;
  }
}

function isSameNumbering(a: Sighting, b: Sighting): boolean {
  const known = a.firstBinlogAt > 0 && b.firstBinlogAt > 0;
  if (known && a.firstBinlogAt !== b.firstBinlogAt) return false;
  const rulesOut = (one: Sighting, { seenAt }: Sighting): boolean => {
    const beganAt = Math.max(one.resetAt ?? 0, known ? 0 : one.firstBinlogAt);
    const hadEnded = one.ended === true && !(known && one.renumbered) && seenAt > one.seenAt;
    return seenAt > 0 && (beganAt > seenAt || hadEnded);
  };
  return !rulesOut(a, b) && !rulesOut(b, a);
}

function absorb(numbering: Numbering, sighting: Sighting): void {
  numbering.firstBinlogAt ||= sighting.firstBinlogAt;
  numbering.seenAt = Math.max(numbering.seenAt, sighting.seenAt);
  numbering.ended ||= sighting.ended;
  numbering.renumbered ||= sighting.renumbered;
}

function furthest(a: Head | undefined, b: Head | undefined): Head | undefined {
  if (!a || !b) return a ?? b;
  const lead = b.position.size - a.position.size || msOf(b.completeUntil) - msOf(a.completeUntil);
  const [ahead, { position, completeUntil }] = lead > 0 ? [b, a] : [a, b];
  // A gap may begin just where the archive went elsewhere.
  const gaps = [
    ...(a.gaps ?? []),
    ...(b.gaps ?? []),
    ...(completeUntil ? [{ after: position.size, completeUntil }] : []),
  ];
  const untimed = [...(a.untimed ?? []), ...(b.untimed ?? [])];
  return { ...ahead, rewritten: a.rewritten ?? b.rewritten, reset: a.reset ?? b.reset, gaps, untimed };
}
