import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { DataKey, envelopeSchema, NotAuthentic } from "../../../../../shared/crypto/data-key.ts";
import { showRelation } from "../../../../../shared/engines/postgres/relation-name.ts";
import type { Relation } from "../../../../../shared/engines/postgres/wal-notes.ts";
import type { CommitEvent } from "../../../../../shared/engines/postgres/wal-records.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { packField, unpackField } from "../../../../../shared/repository/packed-field.ts";
import { rewriteRecord } from "../../../../../shared/repository/rewrite-record.ts";
import { encodeRecord, NAMES_RECORD, parseRecord, timelineFolder } from "../../../../../shared/repository/timeline.ts";
import { ObjectMissing, type ObjectStore } from "../../../../../shared/storage/object-store.ts";
import type { Session } from "../server/session.ts";
import type { Query } from "../session.ts";

/** A relation's OID, its schema's OID, its name if it is a user's table, and the OID of its partitions' root. */
const entrySchema = z.tuple([z.number(), z.number(), z.string().nullable(), z.number().nullable()]);
const catalogSchema = z.object({
  name: z.string(),
  schemas: z.record(z.string(), z.string()),
  /** By file number. A partitioned table has no file, and is under `pOID`. */
  files: z.record(z.string(), entrySchema),
  /** The OIDs of the relations that have ceased to exist, until their files' end has been archived. */
  gone: z.array(z.number()),
  goneSchemas: z.array(z.string()).optional(),
});
const bookSchema = z.record(z.string(), catalogSchema);
const storedSchema = z.object({ format: z.number(), names: z.base64(), encryption: envelopeSchema.optional() });

type DatabaseCatalog = z.infer<typeof catalogSchema>;
type Entry = z.infer<typeof entrySchema>;

const CATALOG_OIDS = { class: 1259, attribute: 1249, namespace: 2615 };
const MOST_TABLES_NOTED = 5000;
const RELATIONS = `SELECT coalesce(pg_relation_filenode(oid)::text, 'p' || oid) AS file, oid, relnamespace AS schema,
  CASE WHEN relkind IN ('r', 'p') AND oid >= 16384 THEN relname END AS name,
  CASE WHEN relispartition THEN pg_partition_root(oid)::oid END AS root
  FROM pg_class WHERE relpersistence <> 't' AND relkind NOT IN ('v', 'c', 'f', 'I') AND ($1::oid[] IS NULL OR oid = ANY ($1))`;
/** A commit's WAL is sent before its changes can be seen. */
const STILL_RUNNING = "SELECT FROM pg_locks WHERE locktype = 'transactionid' AND transactionid = ANY ($1::xid[])";
const LEAST_PAUSE_MS = 50;

/**
 * WAL has only file numbers. This keeps the tables' names by those, from the catalogs as commits change them, and
 * remembers a name after its table has gone.
 */
export class NameBook {
  #catalogs: Record<string, DatabaseCatalog> = {};
  /** By database, the relations to read again. 0 is all of them. */
  #stale = new Map<string, Set<number>>();
  #xids: number[] = [];
  #read = new Set<string>();
  #reading: Promise<void> = Promise.resolve();
  #notBefore = 0;
  #isChanged = false;

  async load(store: ObjectStore, timeline: string): Promise<void> {
    const key = namesKey(timeline);
    try {
      const { names, encryption } = parseRecord((await store.get(key)).toString(), storedSchema, store.url(key));
      const dataKey = encryption && (await DataKey.open(store.keys, encryption, timeline, store.url(key)));
      this.#catalogs = { ...(await unpackField("notes", bookSchema, names, dataKey)), ...this.#catalogs };
    } catch (error) {
      // Only the names of tables that went while no archiver ran are lost with it.
      if (!(error instanceof ObjectMissing || error instanceof Refusal || error instanceof NotAuthentic)) throw error;
    }
    this.#isChanged = true;
  }

  async save(store: ObjectStore, timeline: string): Promise<void> {
    if (!this.#isChanged) return;
    this.#isChanged = false;
    const dataKey = await DataKey.create(store.keys);
    const record = { names: await packField("notes", this.#catalogs, dataKey), encryption: dataKey?.seal(timeline) };
    if (!(await rewriteRecord(store, namesKey(timeline), encodeRecord(record), { routine: true })))
      this.#isChanged = true;
  }

  noteCommit({ xid, altered }: CommitEvent): void {
    if (altered.length > 0) this.#xids = [...this.#xids.slice(-100), xid];
    for (const [database = "", oid] of altered.map((one) => one.split("/"))) {
      const stale = this.#stale.get(database) ?? new Set();
      this.#stale.set(database, oid ? stale.add(Number(oid)) : stale);
    }
  }

  /** Reads what has changed without holding the caller up, so that even a short-lived table gets its name. */
  refreshSoon(session: Session): void {
    if (this.#stale.size > 0 && performance.now() > this.#notBefore) void this.refresh(session);
  }

  /** It never throws: a name must not stop the archive. What could not be read is tried again. */
  refresh(session: Session): Promise<void> {
    this.#notBefore = Number.POSITIVE_INFINITY;
    this.#reading = this.#reading.then(async () => {
      const startedAt = performance.now();
      await this.#readStale(session).catch(() => {});
      this.#notBefore = performance.now() + Math.max(LEAST_PAUSE_MS, 10 * (performance.now() - startedAt));
    });
    return this.#reading;
  }

  /** What a search needs of these files and databases. A file that is not known is left out. */
  describe(keys: Iterable<string>, dropped: ReadonlySet<string>): Record<string, Relation> {
    const described: Record<string, Relation> = {};
    const indexes = new Map<DatabaseCatalog, Map<string, Entry>>();
    const entryOf = (catalog: DatabaseCatalog, file: string): Entry | undefined => {
      if (!file.startsWith("o")) return catalog.files[file];
      if (!indexes.has(catalog))
        indexes.set(catalog, new Map(Object.values(catalog.files).map((one) => [`o${one[0]}`, one])));
      return indexes.get(catalog)?.get(file);
    };
    for (const key of keys) {
      const [database = "", file] = key.split("/");
      const catalog = this.#catalogs[database];
      if (catalog)
        described[database] ??= {
          name: showRelation({ database: catalog.name }),
          tables: dropped.has(database) ? tablesOf(catalog) : undefined,
        };
      const entry = file && catalog && entryOf(catalog, file);
      if (!catalog || !entry) continue;
      const [oid, schema, , rootOid] = entry;
      const root = rootOid ? catalog.files[`p${rootOid}`] : undefined;
      // A table that lives on has been given another file.
      const hasMoved = (): boolean =>
        Object.entries(catalog.files).some(([other, [its]]) => its === oid && other !== file);
      const isGone = dropped.has(key) && entry[2] !== null && (catalog.gone.includes(oid) || !hasMoved());
      described[key] = {
        name: nameOf(catalog, entry),
        root: root && nameOf(catalog, root),
        isClass: oid === CATALOG_OIDS.class || undefined,
        isAttribute: oid === CATALOG_OIDS.attribute || undefined,
        isNamespace: oid === CATALOG_OIDS.namespace || undefined,
        gone: isGone
          ? catalog.goneSchemas?.includes(`${schema}`)
            ? "schema"
            : rootOid && catalog.gone.includes(rootOid)
              ? "root"
              : "table"
          : undefined,
      };
    }
    return described;
  }

  /** Call it once the end of these files and databases is stored. */
  forget(dropped: Iterable<string>): void {
    const touched = new Set<DatabaseCatalog>();
    for (const key of dropped) {
      const [database = "", file] = key.split("/");
      const catalog = this.#catalogs[database];
      if (!file) delete this.#catalogs[database];
      else if (catalog) {
        delete catalog.files[file];
        touched.add(catalog);
      }
      this.#isChanged = true;
    }
    for (const catalog of touched) {
      const used = new Set(
        Object.entries(catalog.files).flatMap(([file, [oid, , , root]]) => (file.startsWith("p") ? [] : [oid, root])),
      );
      for (const oid of catalog.gone) if (!used.has(oid)) delete catalog.files[`p${oid}`];
      catalog.gone = catalog.gone.filter((oid) => used.has(oid));
    }
  }

  async #readStale(session: Session): Promise<void> {
    if (this.#stale.size === 0 && this.#read.size > 0) return;
    const [stale, xids] = [this.#stale, this.#xids];
    [this.#stale, this.#xids] = [new Map(), []];
    for (let tries = 0; tries < 20 && (await session.query(STILL_RUNNING, [xids])).length > 0; tries++) await sleep(10);
    for (const { oid, name } of await listDatabases(session)) {
      const known = this.#catalogs[oid];
      if (known && known.name !== name) [known.name, this.#isChanged] = [name, true];
      const oids = this.#read.has(oid) ? stale.get(oid) : new Set([0]);
      if (!oids) continue;
      await session
        .inDatabase(name, (query) => this.#readCatalog(query, oid, name, oids.has(0) ? null : [...oids]))
        .then(
          () => this.#read.add(oid),
          () => this.#read.delete(oid),
        );
    }
  }

  async #readCatalog(query: Query, database: string, name: string, oids: number[] | null): Promise<void> {
    const schemas = await query<{ oid: number; name: string }>(
      "SELECT oid, nspname AS name FROM pg_namespace WHERE nspname !~ '^pg_(toast_)?temp_'",
    );
    const rows = await query<{ file: string; oid: number; schema: number; name: string | null; root: number | null }>(
      RELATIONS,
      [oids],
    );
    const catalog = this.#catalogs[database] ?? { name, schemas: {}, files: {}, gone: [] };
    this.#catalogs[database] = catalog;
    const isRenamed = schemas.some((one) => catalog.schemas[one.oid] !== one.name);
    for (const one of schemas) catalog.schemas[one.oid] = one.name;
    const presentSchemas = new Set(schemas.map(({ oid }) => `${oid}`));
    catalog.goneSchemas = Object.keys(catalog.schemas).filter((oid) => !presentSchemas.has(oid));
    const known = new Set(Object.values(catalog.files).map(([oid]) => oid));
    for (const row of rows) catalog.files[row.file] = [row.oid, row.schema, row.name, row.root];
    const present = new Set(rows.map(({ oid }) => oid));
    const gone = (oids ?? [...known]).filter((oid) => known.has(oid) && !present.has(oid));
    catalog.gone = [...new Set([...catalog.gone, ...gone])];
    this.#isChanged ||= isRenamed || rows.length + gone.length > 0;
  }
}

/** Templates are left alone, since a connection to one keeps CREATE DATABASE from copying it. */
export function listDatabases(session: Pick<Session, "query">): Promise<{ oid: string; name: string }[]> {
  return session.query(
    "SELECT oid::text, datname AS name FROM pg_database WHERE datallowconn AND NOT datistemplate AND datconnlimit <> -2 ORDER BY 2",
  );
}

function nameOf({ name: database, schemas }: DatabaseCatalog, [, schema, table]: Entry): string | undefined {
  return table === null ? undefined : showRelation({ database, schema: schemas[schema], table });
}

function tablesOf(catalog: DatabaseCatalog): string[] | undefined {
  const names = Object.values(catalog.files).flatMap((entry) => nameOf(catalog, entry) ?? []);
  return names.length <= MOST_TABLES_NOTED ? [...new Set(names)] : undefined;
}

function namesKey(timeline: string): string {
  return `${timelineFolder(timeline)}/${NAMES_RECORD}`;
}
