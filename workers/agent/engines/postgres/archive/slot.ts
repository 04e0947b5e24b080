import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import type { LogHold } from "../../../../../shared/database/database.ts";
import { ARCHIVE_SLOT } from "../../../../../shared/engines/postgres/archive-slot.ts";
import { formatLsn, parseLsn } from "../../../../../shared/engines/postgres/lsn.ts";
import { messageOf, Refusal } from "../../../../../shared/errors.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import type { Access } from "../../access.ts";
import { Session } from "../server/session.ts";
import { UPGRADE_SLOTS } from "../wal-slot.ts";

/*
 * A slot on every member keeps the WAL that is not archived yet, so that the archive survives a fail-over. It is moved
 * on by SQL, once that WAL is stored.
 */

const BOUND = "max_slot_wal_keep_size";
/** Has the bound's value for as long as that is Refloat's to take back. */
const OWN_BOUND = `refloat.${BOUND}`;
const MEBIBYTE = 1024 ** 2;

interface Standing {
  /** In mebibytes. -1 is none. */
  bound: number;
  own: string | null;
  hasLogical: boolean;
  status: string | null;
  temporary: boolean | null;
  restart: string | null;
}

const STANDING = `SELECT (SELECT setting::int FROM pg_settings WHERE name = '${BOUND}') AS bound,
  current_setting('${OWN_BOUND}', true) AS own,
  EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'logical' AND slot_name !~ '${UPGRADE_SLOTS}') AS "hasLogical",
  (SELECT coalesce(wal_status, 'lost') FROM pg_replication_slots WHERE slot_name = $1) AS status,
  (SELECT temporary FROM pg_replication_slots WHERE slot_name = $1) AS temporary,
  (SELECT restart_lsn::text FROM pg_replication_slots WHERE slot_name = $1) AS restart`;

/** One member's slot. */
export class ArchiveSlot {
  readonly session: Session;
  readonly #hold: LogHold;
  #hasBounded = false;
  /** What the server keeps at most, in bytes. */
  boundBytes: number;

  constructor(session: Session, hold: LogHold) {
    this.session = session;
    this.#hold = hold;
    this.boundBytes = hold.bytes;
  }

  /** Makes the slot if it is missing or lost, and returns the LSN that it keeps. No slot outlasts this session without a bound. */
  async ensure(): Promise<number> {
    const { session } = this;
    let found = await this.#read();
    if (!this.#hasBounded) found = await this.#bound(found);
    if (found.hasLogical && found.own === `${found.bound}` && !this.#hold.given) found = await this.#unbound(found);
    const temporary = found.bound < 0;
    this.boundBytes = temporary ? this.#hold.bytes : found.bound * MEBIBYTE;
    if (found.restart && found.status !== "lost" && found.temporary === temporary) return parseLsn(found.restart);
    if (found.status) await session.query("SELECT pg_drop_replication_slot($1)", [ARCHIVE_SLOT]);
    // A frozen archiver must not keep it either.
    if (temporary)
      await session.query(
        "SELECT set_config(name, '10min', false) FROM pg_settings WHERE name = 'idle_session_timeout'",
      );
    return createSlot(session, ARCHIVE_SLOT, temporary);
  }

  async advance(lsn: number): Promise<void> {
    if ((await this.ensure()) < lsn) await advanceSlot(this.session, ARCHIVE_SLOT, lsn);
  }

  #read(): Promise<Standing> {
    return this.session.row<Standing>(STANDING, [ARCHIVE_SLOT]);
  }

  /** The bound applies to every slot, so it is not set unasked where a logical one would lose changes by it. */
  async #bound(found: Standing): Promise<Standing> {
    this.#hasBounded = true;
    const wanted = Math.max(1, Math.floor(this.#hold.bytes / MEBIBYTE));
    const isOurs = found.own === `${found.bound}`;
    if (found.bound === wanted || !(this.#hold.given || isOurs || (found.bound < 0 && !found.hasLogical))) return found;
    try {
      await alterSystem(this.session, [`SET ${BOUND} = ${wanted}`, `SET ${OWN_BOUND} = ${wanted}`]);
    } catch (error) {
      // The server's configuration may be closed to ALTER SYSTEM.
      if (!(error instanceof pg.DatabaseError)) throw error;
      return found;
    }
    return this.#awaitBound(wanted);
  }

  /** A logical slot has come since. Refloat's own slot goes first, so that it is never left without a bound. */
  async #unbound({ status }: Standing): Promise<Standing> {
    if (status) await this.session.query("SELECT pg_drop_replication_slot($1)", [ARCHIVE_SLOT]);
    await alterSystem(this.session, [`RESET ${BOUND}`, `RESET ${OWN_BOUND}`]);
    return this.#awaitBound(-1);
  }

  async #awaitBound(wanted: number): Promise<Standing> {
    for (let tries = 0; ; tries++) {
      const now = await this.#read();
      if (now.bound === wanted || tries === 40) return now;
      await sleep(25);
    }
  }
}

export async function createSlot(session: Session, name: string, temporary: boolean): Promise<number> {
  try {
    const sql = "SELECT lsn::text FROM pg_create_physical_replication_slot($1, true, $2)";
    return parseLsn((await session.row<{ lsn: string }>(sql, [name, temporary])).lsn);
  } catch (error) {
    if (!/max_replication_slots|slots are in use/.test(messageOf(error))) throw error;
    throw new Refusal(
      "SlotUnavailable",
      `PostgreSQL has no replication slot to spare: ${messageOf(error)}. Raise max_replication_slots.`,
    );
  }
}

/** A replica stops at what it has replayed. */
export async function advanceSlot(session: Session, name: string, lsn: number): Promise<void> {
  const sql = `SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots
    WHERE slot_name = $1 AND restart_lsn < least($2, CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() END)`;
  await session.query(sql, [name, formatLsn(lsn)]);
}

/** Once a database is no longer archived: takes the slot, and the bound that came with it, off every member. */
export async function releaseLog({ access }: { access: Access }, { readSecret }: AgentContext): Promise<void> {
  for (const address of access.members) {
    const session = await Session.open(address, access, readSecret);
    try {
      const { bound, own, status } = await session.row<Standing>(STANDING, [ARCHIVE_SLOT]);
      if (status) await session.query("SELECT pg_drop_replication_slot($1)", [ARCHIVE_SLOT]);
      if (own) await alterSystem(session, [...(own === `${bound}` ? [`RESET ${BOUND}`] : []), `RESET ${OWN_BOUND}`]);
    } finally {
      session.close();
    }
  }
}

async function alterSystem(session: Session, changes: string[]): Promise<void> {
  // Before PostgreSQL 17, ALTER SYSTEM takes only a name that the session knows.
  await session.query(`SET ${OWN_BOUND} = ''`);
  await session.query(`RESET ${OWN_BOUND}`);
  for (const change of changes) await session.query(`ALTER SYSTEM ${change}`);
  await session.query("SELECT pg_reload_conf()");
}
