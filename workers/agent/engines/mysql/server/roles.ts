import { codeOf, messageOf, Refusal } from "../../../../../shared/errors.ts";
import type { ReadSecret } from "../../../../../shared/kube/secret-ref.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { Access, Address } from "../../access.ts";
import { readExecuted } from "./server-state.ts";
import { connect, QUERY_TIMEOUT_MS, type Row, type Session, userOf } from "./session.ts";

const OTHERS_INTERVAL_MS = 5000;
/** The primary cannot serve a replica's position. That stops the replica's thread, as a promotion would. */
const TURNED_AWAY = /fatal error 1236/i;

/** A running member, and an open session on it. */
export interface Connected {
  address: Address;
  session: Session;
}

/** What a member of a replicated database says of itself. */
export interface Role {
  readOnly: boolean;
  /** It has a replication channel, running or not. */
  hasChannel: boolean;
  /** It reads from another server, is trying to, or was turned away by it. */
  following: boolean;
  /** What it holds, by the server that wrote it. MariaDB's sources are `DOMAIN-SERVER`. */
  holds: GtidSet;
  /** The part of `holds` that another member must have, to have it all. */
  newest: GtidSet;
}

export async function isMariadb(session: Session): Promise<boolean> {
  return (await session.value("SELECT VERSION()", [], QUERY_TIMEOUT_MS)).includes("MariaDB");
}

/** The rows of the server's replication channels, under MySQL's newer column names. */
export async function listChannels(session: Session, mariadb: boolean): Promise<Row[]> {
  const rows = await session.query(mariadb ? "SHOW ALL SLAVES STATUS" : "SHOW REPLICA STATUS", [], QUERY_TIMEOUT_MS);
  const renamed = (name: string): string => name.replace("Slave", "Replica").replace("Master", "Source");
  return rows.map((row) => Object.fromEntries(Object.entries(row).map(([name, value]) => [renamed(name), value])));
}

export async function readRole(session: Session): Promise<Role> {
  const value = (name: string): Promise<string> => session.value(`SELECT @@global.${name}`, [], QUERY_TIMEOUT_MS);
  const mariadb = await isMariadb(session);
  const channels = await listChannels(session, mariadb);
  const role = {
    readOnly: !["0", "OFF"].includes(await value("read_only")),
    hasChannel: channels.length > 0,
    following: channels.some(
      (channel) => channel.Replica_IO_Running !== "No" || TURNED_AWAY.test(channel.Last_IO_Error ?? ""),
    ),
  };
  if (!mariadb) return readExecuted(session).then((executed) => ({ ...role, holds: executed, newest: executed }));
  const writers = `${await value("gtid_binlog_state")},${await value("gtid_slave_pos")}`.match(/\d+-\d+-\d+/g) ?? [];
  const numbers = writers.map((gtid) => gtid.split("-") as [string, string, string]);
  const byWriter = (some: typeof numbers): GtidSet =>
    GtidSet.of(some.map(([domain, server, last]) => [`${domain}-${server}`, [1, Number(last)]]));
  const newest = numbers.filter(
    ([domain, , last]) => !numbers.some((other) => other[0] === domain && Number(other[2]) > Number(last)),
  );
  return { ...role, holds: byWriter(numbers), newest: byWriter(newest) };
}

/** The member that takes the writes. Undefined if none of these does. */
export function choosePrimary<T extends { name: string; role: Role }>(
  members: readonly T[],
  alone: boolean,
): T | undefined {
  if (alone && members.length === 1) return members[0];
  const leading = members.filter(({ role }) => !role.following);
  const writable = leading.filter(({ role }) => !role.readOnly);
  const candidates = writable.length > 0 ? writable : leading.filter(({ role }) => !role.hasChannel);
  // An old primary may have come back writable, and a replica may have been stopped without being read-only.
  const fullest = candidates.filter(({ role }) => candidates.every((other) => role.holds.contains(other.role.newest)));
  const [primary, rival] = fullest.length > 1 ? fullest.filter(({ role }) => !role.hasChannel) : fullest;
  if (candidates.length === 0 || (primary && !rival)) return primary;
  const names = candidates.map(({ name }) => name).join(" and ");
  throw new Refusal(
    "SeveralPrimaries",
    `${names} each follow no other server, so it is not known which has the database. Make all but one of them replicas, or set read_only on them.`,
  );
}

/** Connects to the primary of a replicated database, or else to the first member that a task was told of. */
export async function connectFirst(access: Access, readSecret: ReadSecret): Promise<Connected> {
  const [first] = access.members;
  if (!first) throw new Error("no member is running");
  if (!access.replicated) return { address: first, session: await connect(first, access, readSecret) };
  const results = await Promise.allSettled(
    access.members.map((address) => connectWithRole(address, access, readSecret)),
  );
  const members = results.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
  let primary: Connected | undefined;
  try {
    primary = choosePrimary(members, access.replicated.alone);
  } finally {
    for (const member of members) if (member !== primary) member.session.close();
  }
  if (primary) return primary;
  const errors = results.flatMap((result) => (result.status === "rejected" ? [result.reason as unknown] : []));
  const causes = [...members.map(({ name }) => `${name} is a replica`), ...errors.map(messageOf)];
  throw errors.find((error) => error instanceof Refusal) ?? new Error(`no primary answers: ${causes.join("; ")}`);
}

async function connectWithRole(
  address: Address,
  access: Access,
  readSecret: ReadSecret,
): Promise<Connected & { name: string; role: Role }> {
  const name = address.name ?? address.host;
  let session: Session | undefined;
  try {
    session = await connect(address, access, readSecret);
    if ((await session.globals("VARIABLES", ["wsrep_on"], QUERY_TIMEOUT_MS)).wsrep_on === "ON")
      throw new Refusal(
        "UnsupportedServer",
        `${name} is a Galera member. Refloat protects Galera only as a PerconaXtraDBCluster.`,
      );
    return { address, session, name, role: await readRole(session) };
  } catch (error) {
    session?.destroy();
    if (codeOf(error) === "ER_SPECIFIC_ACCESS_DENIED_ERROR")
      throw new Refusal(
        "PrivilegeMissing",
        `${userOf(access)} lacks a privilege on ${name}: ${messageOf(error)}. \`refloat protect\` gives the GRANT.`,
      );
    throw error instanceof Refusal ? error : new Error(`${name}: ${messageOf(error)}`);
  }
}

/** Returns a check that throws once this member is no longer the primary. It never waits for the other members. */
export async function watchPrimary(
  { address, session }: Connected,
  access: Access,
  readSecret: ReadSecret,
): Promise<() => Promise<void>> {
  if (!access.replicated || access.replicated.alone) return async () => {};
  const ownPart = ({ readOnly, following }: Role): string => `${readOnly}/${following}`;
  const atFirst = ownPart(await readRole(session));
  let [askAt, verdict] = [performance.now() + OTHERS_INTERVAL_MS, undefined as unknown];
  const askOthers = async (): Promise<void> => {
    try {
      const primary = await connectFirst(access, readSecret);
      primary.session.close();
      if (primary.address !== address) verdict = new Error(`${primary.address.name} has become the primary`);
    } catch (error) {
      if (error instanceof Refusal) verdict = error;
    }
    askAt = performance.now() + OTHERS_INTERVAL_MS;
  };
  return async () => {
    if (verdict) throw verdict;
    if (ownPart(await readRole(session)) !== atFirst) throw new Error(`${address.name} has changed its role`);
    if (performance.now() < askAt) return;
    askAt = Number.POSITIVE_INFINITY;
    void askOthers();
  };
}
