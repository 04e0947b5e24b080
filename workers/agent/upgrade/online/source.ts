import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { parseLsn } from "../../../../shared/engines/postgres/lsn.ts";
import { EMIT_FLUSH } from "../../../../shared/engines/postgres/wal-records.ts";
import { readControlFile } from "../../engines/postgres/control-file.ts";
import { databaseNames, type Endpoint, namesOf, type Query } from "../../engines/postgres/session.ts";
import { slotName } from "../../engines/postgres/wal-slot.ts";
import type { DataFolder } from "../site.ts";
import { type Contents, isPublished, readContents } from "./contents.ts";
import { catalogFingerprint, changedIn, configurationFingerprint, type Fingerprint } from "./fingerprint.ts";
import { type Link, type Links, onlyRow } from "./links.ts";
import { type OnHolder, tellingLockHolder } from "./lock-holder.ts";
import { countPublished, publish } from "./publications.ts";
import { Relay } from "./relay.ts";
import { SourceChanged } from "./request.ts";
import { WalWatch } from "./wal-watch.ts";

export interface SourceDatabase {
  name: string;
  oid: string;
  /** As of when the copy was last brought up to date. */
  contents: Contents;
  fingerprint: Fingerprint;
  publications: string[];
  /** Absent if it has no table to publish. A session that stayed in a template would make CREATE DATABASE fail. */
  relay?: Relay;
}

/** A moment in the live server's WAL, and the transaction of Refloat's that commits just after it, with its epoch. */
export interface Mark {
  lsn: number;
  xid: number;
}

const SHARED_CATALOGS: Record<string, string> = {
  pg_authid: "a role or a password",
  pg_auth_members: "a role's members",
  pg_database: "a database",
  pg_db_role_setting: "a setting of a role or a database",
};
const OPEN_TRANSACTIONS = `SELECT transactionid::text AS xid,
    coalesce('the transaction of process ' || pid, 'a prepared transaction') AS name
  FROM pg_locks WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND granted`;
const MARK = `SELECT ${EMIT_FLUSH}::text AS lsn, txid_current() AS xid`;

/** The live server, as an attempt found it, with the publications and slots that the attempt has made there. */
export class Source {
  readonly endpoint: Endpoint;
  readonly folder: DataFolder;
  readonly links: Links;
  readonly control: Link;
  /** The session of the slot that holds the WAL. It is the patrol's, so that no long statement holds that up. */
  readonly keeper: Link;
  readonly watch: WalWatch;
  /** What each of the upgrade's slots begins with. */
  readonly slots: string;
  readonly databases: SourceDatabase[] = [];
  /** Until then the physical copy needs all WAL since the start. */
  isCopied = false;
  #shared: Fingerprint = new Map();
  #configuration: Fingerprint = new Map();

  private constructor(parts: Pick<Source, "endpoint" | "folder" | "links" | "control" | "keeper" | "watch" | "slots">) {
    this.endpoint = parts.endpoint;
    this.folder = parts.folder;
    this.links = parts.links;
    this.control = parts.control;
    this.keeper = parts.keeper;
    this.watch = parts.watch;
    this.slots = parts.slots;
  }

  static async open(endpoint: Endpoint, folder: DataFolder, links: Links, id: string): Promise<Source> {
    const [control, keeper] = [await links.open(endpoint, "postgres"), await links.open(endpoint, "postgres")];
    const slots = slotName(id);
    const hold = "SELECT lsn::text FROM pg_create_physical_replication_slot($1, true, true)";
    const { lsn } = await onlyRow<{ lsn: string }>(keeper, hold, [`${slots}_wal`]);
    const watch = new WalWatch(folder, (await readControlFile(folder)).segmentBytes, parseLsn(lsn));
    return new Source({ endpoint, folder, links, control, keeper, watch, slots });
  }

  get relays(): Relay[] {
    return this.databases.flatMap(({ relay }) => relay ?? []);
  }

  /** Publishes every table, and notes the schema that the copy will have. */
  async publish(onHolder: OnHolder): Promise<void> {
    const { endpoint, links } = this;
    this.#configuration = await configurationFingerprint(this.folder.path);
    this.#shared = await catalogFingerprint(this.control.query, "server");
    for (const name of await databaseNames(endpoint)) {
      await links.with(endpoint, name, async (link) => {
        const { query } = link;
        const published = (await readContents(query)).relations.filter(isPublished);
        const publications = await tellingLockHolder(endpoint, query, onHolder, () =>
          publish(query, published, links.signal),
        );
        const fingerprint = await catalogFingerprint(query, "database");
        const contents = await readContents(query);
        const [before, after] = [published, contents.relations.filter(isPublished)].map((tables) =>
          tables.map(({ oid, name, carriage, key }) => [oid, name, carriage, key]),
        );
        if (!isDeepStrictEqual(before, after)) throw schemaChanged(name, ["pg_class"]);
        // The guard may have released a table that has its key again. From here on, the fingerprint shows that.
        if ((await countPublished(query)) !== published.length) throw schemaChanged(name, ["pg_publication_rel"]);
        const own = "SELECT oid::text FROM pg_database WHERE datname = current_database()";
        const { oid } = await onlyRow<{ oid: string }>(link, own);
        this.databases.push({ name, oid, contents, fingerprint, publications });
      });
    }
  }

  async makeSlots(): Promise<void> {
    for (const [at, database] of this.databases.entries()) {
      if (database.publications.length > 0)
        database.relay = await Relay.open(this.links, this.endpoint, database.name, `${this.slots}_${at}`);
    }
  }

  async mark(): Promise<Mark> {
    const { lsn, xid } = await onlyRow<{ lsn: string; xid: string }>(this.control, MARK);
    return { lsn: parseLsn(lsn), xid: Number(xid) };
  }

  /** Waits for the transactions that have written something by now. */
  async awaitTransactions(onWait: (what: string) => void): Promise<void> {
    const list = (): Promise<{ xid: string; name: string }[]> => this.control.query(OPEN_TRANSACTIONS);
    const awaited = new Set((await list()).map(({ xid }) => xid));
    for (let pauseMs = 10; ; pauseMs = Math.min(500, 2 * pauseMs)) {
      const [open] = namesOf((await list()).filter(({ xid }) => awaited.has(xid)));
      if (!open) return;
      if (pauseMs === 500) onWait(open);
      await sleep(pauseMs, undefined, { signal: this.links.signal });
    }
  }

  /** Throws SourceChanged, as the next two do. */
  async requireSameServer(query: Query = this.control.query): Promise<void> {
    const [catalog] = changedIn(this.#shared, await catalogFingerprint(query, "server"));
    if (catalog) throw new SourceChanged(`${SHARED_CATALOGS[catalog] ?? catalog} was made, changed or dropped`);
    const [file] = changedIn(this.#configuration, await configurationFingerprint(this.folder.path));
    if (file) throw new SourceChanged(`the configuration file ${file} was changed`);
  }

  async requireSameSchema({ name, fingerprint }: SourceDatabase, query: Query): Promise<void> {
    const catalogs = changedIn(fingerprint, await catalogFingerprint(query, "database"));
    if (catalogs.length > 0) throw schemaChanged(name, catalogs);
  }

  async requireUnchanged({ query } = this.control, links = this.links, databases = this.databases): Promise<void> {
    // Before the tables are published there is nothing to compare with.
    if (this.#shared.size === 0) return;
    await this.requireSameServer(query);
    for (const database of databases)
      await links.with(this.endpoint, database.name, (link) => this.requireSameSchema(database, link.query));
  }
}

function schemaChanged(database: string, catalogs: string[]): SourceChanged {
  return new SourceChanged(`DDL changed database ${JSON.stringify(database)} (${catalogs.slice(0, 4).join(", ")})`);
}
