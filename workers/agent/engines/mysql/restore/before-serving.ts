import { quoteName, quoteTable } from "../../../../../shared/engines/mysql/table-name.ts";
import { abridged, firstFew } from "../../../../../shared/format.ts";
import { showEvent } from "../../../../../shared/repository/inventory.ts";
import { type ListedEvent, listEvents } from "../server/contents.ts";
import type { Installation } from "../server/installation.ts";
import type { PrivateServer } from "../server/private-server.ts";
import type { Session } from "../server/session.ts";

/**
 * Switches off the one-time events whose time has passed, which a server runs as soon as it starts.
 * Returns their names. A recurring event makes up for no run that it has missed.
 */
export function holdBackEvents(session: Session): Promise<string[]> {
  return alterEvents(session, ({ enabled, overdue }) => enabled && overdue, "ON COMPLETION PRESERVE DISABLE");
}

/** A clone's events would act on the outside a second time, and a replica gets their writes from its primary. */
export function switchOffEvents(session: Session, { replica }: { replica?: boolean }): Promise<string[]> {
  return alterEvents(session, ({ enabled }) => enabled, replica ? "DISABLE ON SLAVE" : "DISABLE");
}

async function alterEvents(
  session: Session,
  isMeant: (event: ListedEvent) => boolean,
  change: string,
): Promise<string[]> {
  const events = (await listEvents(session)).filter(isMeant);
  for (const { schema, name, definer, collation } of events) {
    // The statement would otherwise make the event this session's, with its account and its collation.
    await session.query("SET collation_connection = ?", [collation]);
    const at = definer.lastIndexOf("@");
    const account = `${quoteName(definer.slice(0, at))}${at < definer.length - 1 ? `@${quoteName(definer.slice(at + 1))}` : ""}`;
    await session.query(`ALTER DEFINER = ${account} EVENT ${quoteTable({ schema, table: name })} ${change}`);
  }
  if (events.length > 0) await session.query("SET NAMES utf8mb4");
  return events.map(showEvent);
}

/** What was done to a copy that the copy itself no longer shows. */
export interface Noteworthy {
  heldBack?: string[];
  changedSettings?: string[];
  switchedOff?: string[];
  /** The servers that the data was set to replicate from. */
  detachedFrom?: string[];
}

/** What the user must know of a copy before relying on it, as sentences. */
export async function remarksOn(
  { session, installation }: PrivateServer,
  { heldBack = [], changedSettings = [], switchedOff = [], detachedFrom = [] }: Noteworthy,
): Promise<string[]> {
  const events = await listEvents(session);
  const named = (names: string[], sentence: (list: string) => string): string[] =>
    names.length > 0 ? [sentence(abridged(firstFew(names), 400))] : [];
  return [
    ...named(
      changedSettings,
      (list) => `The replay ran under the configuration, which has changed since the backup: ${list}.`,
    ),
    ...named(
      heldBack,
      (list) =>
        `Held back, since their time has passed, and now disabled: the events ${list}. To run one, use ALTER EVENT … ON SCHEDULE AT NOW() ENABLE.`,
    ),
    ...named(
      switchedOff,
      (list) => `Switched off in the clone: the events ${list}. Start each with ALTER EVENT … ENABLE.`,
    ),
    ...named(detachedFrom, (list) => `The data was set to replicate from ${list}, and no longer is.`),
    ...named(events.filter(({ enabled }) => enabled).map(showEvent), (list) => `These events go on running: ${list}.`),
    ...named(
      events.filter(({ elsewhere }) => elsewhere).map(showEvent),
      (list) =>
        `These events are off, since the member that was copied left them to another: ${list}. Start each with ALTER EVENT … ENABLE.`,
    ),
    ...named(
      await preparedXids(session, installation),
      (list) =>
        `XA transactions were prepared at that point and hold their locks: ${list}. End each with XA COMMIT or XA ROLLBACK and its id, as its transaction manager decided.`,
    ),
  ];
}

/** The prepared transactions' XIDs, each as XA COMMIT takes it. */
export async function preparedXids(session: Session, { engine }: Installation): Promise<string[]> {
  if (engine === "mariadb") return (await session.query("XA RECOVER FORMAT = 'SQL'")).map(({ data }) => data ?? "");
  return (await session.query("XA RECOVER CONVERT XID")).map(({ formatID, gtrid_length, data }) => {
    const bytes = Buffer.from((data ?? "").slice(2), "hex");
    const [global, branch] = [bytes.subarray(0, Number(gtrid_length)), bytes.subarray(Number(gtrid_length))].map(
      (part) => (/^[\w .:/-]*$/.test(part.toString("latin1")) ? `'${part}'` : `X'${part.toString("hex")}'`),
    );
    return branch === "''" && formatID === "1" ? `${global}` : `${global},${branch},${formatID}`;
  });
}
