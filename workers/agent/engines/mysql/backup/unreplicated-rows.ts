import { quoteTable, showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { firstFew } from "../../../../../shared/format.ts";
import type { ReadSecret } from "../../../../../shared/kube/secret-ref.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { Access, Address } from "../../access.ts";
import { FILE_ENGINES, listTables } from "../server/contents.ts";
import { readPosition, readServerState } from "../server/server-state.ts";
import { connect, type Row, type Session } from "../server/session.ts";

const CONVERT = "Convert each table with ALTER TABLE … ENGINE=InnoDB.";

/** A ready member of the cluster that is backed up. */
export interface Peer {
  name: string;
  address: Address;
}

export interface MemberChoice {
  /** The name of the member that the task runs beside. */
  member: string;
  /** The lowest-numbered first. */
  peers: Peer[];
  /** Member 0, which takes the writes whenever it is ready, is not among the peers. */
  writerAway: boolean;
}

interface PeerSession extends Peer {
  session: Session;
}

/**
 * Galera does not replicate the rows of MyISAM or Aria tables, so they are where they were written.
 * Returns the member that has them all, or undefined if any member will do.
 */
export async function memberWithAllRows(
  { peers, writerAway }: MemberChoice,
  access: Access,
  readSecret: ReadSecret,
): Promise<string | undefined> {
  // Only the member that is copied is asked at first, since a backup may be wanted because another is failing.
  const own = await connect(access.members[0] as Address, access, readSecret);
  const tables = await listTables(own, FILE_ENGINES).finally(() => own.destroy());
  if (tables.length === 0) return undefined;
  if (writerAway) {
    // Not a Refusal, since member 0 may be back by the next attempt.
    const names = firstFew(tables.map(showTable));
    throw new Error(`Member 0 is not ready, and Galera does not replicate its rows of ${names}. ${CONVERT}`);
  }
  const members: PeerSession[] = [];
  try {
    for (const peer of peers) members.push({ ...peer, session: await connect(peer.address, access, readSecret) });
    return await chooseAmong(members);
  } finally {
    for (const { session } of members) session.destroy();
  }
}

async function chooseAmong(members: PeerSession[]): Promise<string> {
  const positions = (): Promise<GtidSet[]> =>
    Promise.all(members.map(async ({ session }) => readPosition(session, await readServerState(session))));
  // What one member had before, and another lacks afterwards, was never replicated.
  const [before, after] = [await positions(), await positions()];
  const apart = new Set<string>();
  const holders = new Set<string>();
  for (const [index, candidate] of members.entries()) {
    const ahead = members.filter((_, other) => !after[index]?.contains(before[other] ?? GtidSet.EMPTY));
    const differing: TableName[] = [];
    for (const other of ahead) {
      const tables = await differingTables(candidate.session, other.session);
      if (tables.length > 0) holders.add(other.name);
      differing.push(...tables);
    }
    if (differing.length === 0) return candidate.name;
    for (const name of differing) apart.add(showTable(name));
  }
  const why = `Galera does not replicate the rows of ${firstFew([...apart])}, and members ${[...holders].sort().join(" and ")} have each written some, so no member has them all.`;
  throw new Refusal("RowsNotReplicated", `${why} Gather the rows on one member. ${CONVERT}`);
}

/** The tables in which `other` has rows that differ from those of `one`. */
async function differingTables(one: Session, other: Session): Promise<TableName[]> {
  const differing: TableName[] = [];
  for (const name of await listTables(one, FILE_ENGINES)) {
    const [[a], [b]] = (await Promise.all(
      [one, other].map((it) => it.query(`CHECKSUM TABLE ${quoteTable(name)}`)),
    )) as [Row[], Row[]];
    if (a?.Checksum !== b?.Checksum && b?.Checksum !== "0") differing.push(name);
  }
  return differing;
}
