import pg from "pg";
import { messageOf } from "../../../../shared/errors.ts";
import { firstFew } from "../../../../shared/format.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import {
  described,
  type Endpoint,
  inEachDatabase,
  type Query,
  queryServer,
  withSession,
} from "../../engines/postgres/session.ts";
import { about, blocker, risk } from "../../protocol/findings.ts";

/** A collation that orders an index, and how one version of its library sorts. */
export interface Collation {
  name: string;
  database: string;
  encoding: string;
  provider: string;
  locale: string;
  rules: string | null;
  deterministic: boolean;
  indexes: string[];
  sorting: Sorting;
}

export interface Sorting {
  /** Null where the server or the library gives none, as for libc before 13. */
  version: string | null;
  order: string;
}

const PROVIDERS: Record<string, string> = { c: "libc", i: "icu", b: "builtin" };
const SCRATCH_DATABASE = "refloat_collations";
/** Strings whose order has differed between releases of glibc, and between glibc, musl and ICU. */
const PLAIN_SAMPLES = [
  "1-1",
  "11",
  "1 1",
  "a-a",
  "a+a",
  "a a",
  "aa",
  "ab",
  "a_b",
  "A",
  "a",
  "B",
  "b",
  "_a",
  "$a",
  "v",
  "w",
];
const UNICODE_SAMPLES = ["ä", "å", "é", "ß", "ñ", "ø", "ı", "Ω", "я", "中", "あ", "\uFF21", "\u{1F600}"];

// Read through JSON, because these columns come and go between versions. 100 is the database's default.
const INDEXED = `
  WITH used AS (
    SELECT id, array_agg(DISTINCT indexrelid::regclass::text) AS indexes
    FROM pg_index, unnest(indcollation::oid[]) id WHERE indexrelid >= 16384 GROUP BY id
  ), defined AS (
    SELECT indexes, format('%s.%I', collnamespace::regnamespace, collname) AS name, collprovider::text AS provider,
      coalesce(j ->> 'colllocale', j ->> 'colliculocale', j ->> 'collcollate') AS locale, j ->> 'collicurules' AS rules,
      j ->> 'collisdeterministic' IS DISTINCT FROM 'false' AS deterministic,
      coalesce(collversion, pg_collation_actual_version(c.oid)) AS version
    FROM used JOIN pg_collation c ON c.oid = id AND id <> 100, to_jsonb(c) j
    UNION ALL
    SELECT indexes, '"default"', coalesce(j ->> 'datlocprovider', 'c'),
      coalesce(j ->> 'datlocale', j ->> 'daticulocale', j ->> 'datcollate'), j ->> 'daticurules', true,
      coalesce(j ->> 'datcollversion', (SELECT pg_collation_actual_version(oid) FROM pg_collation
        WHERE collprovider = 'c' AND collcollate::text = j ->> 'datcollate' LIMIT 1))
    FROM used, pg_database d, to_jsonb(d) j WHERE id = 100 AND datname = current_database())
  SELECT *, current_database() AS database, getdatabaseencoding() AS encoding FROM defined
  WHERE NOT (provider IN ('c', 'b') AND locale IN ('C', 'POSIX')) ORDER BY name`;

/** pg_upgrade hands indexes over as they are, so one whose collation now sorts differently gives wrong answers. */
export async function checkCollations(old: Endpoint, fresh: Endpoint, version: number): Promise<Finding[]> {
  const collations = await inEachDatabase(old, async (query) => {
    const found: Collation[] = [];
    for (const row of await query<Omit<Collation, "sorting"> & Pick<Sorting, "version">>(INDEXED)) {
      found.push({ ...row, sorting: { version: row.version, order: await orderOf(query, row.name, row.encoding) } });
    }
    return found;
  });

  const [changed, missing]: [string[], string[]] = [[], []];
  for (const encoding of new Set(collations.map((collation) => collation.encoding))) {
    const locale = `LC_COLLATE 'C' LC_CTYPE 'C' ${version >= 15 ? "LOCALE_PROVIDER libc" : ""}`;
    const options = `TEMPLATE template0 ENCODING ${pg.escapeLiteral(encoding)} ${locale}`;
    await queryServer(fresh, `CREATE DATABASE ${SCRATCH_DATABASE} ${options}`);
    await withSession(fresh, SCRATCH_DATABASE, async (query) => {
      for (const collation of collations.filter((candidate) => candidate.encoding === encoding)) {
        try {
          changed.push(...changeOf(collation, await sortingOf(query, collation)));
        } catch (error) {
          if (!(error instanceof pg.DatabaseError)) throw error;
          missing.push(`${described(collation)} (${messageOf(error)})`);
        }
      }
    });
    await queryServer(fresh, `DROP DATABASE ${SCRATCH_DATABASE}`);
  }
  return [
    ...about(missing, (names) =>
      blocker("Collations", `PostgreSQL ${version} lacks the collation ${names}.`, "Use an image that has its locale."),
    ),
    ...about(changed, (names) =>
      risk(
        "Collations",
        `Indexes may give wrong answers on PostgreSQL ${version}, whose collations differ: ${names}.`,
        "Use an image with the same collation library, or REINDEX them right after the upgrade.",
      ),
    ),
  ];
}

export function changeOf(collation: Collation, now: Sorting): string[] {
  const { version, order } = collation.sorting;
  const renumbered = version !== null && now.version !== null && version !== now.version;
  if (!renumbered && order === now.order) return [];
  const how = renumbered ? `goes from version ${version} to ${now.version}` : "sorts in another order";
  return [`${described(collation)} ${how} (${firstFew(collation.indexes)})`];
}

async function sortingOf(query: Query, collation: Collation): Promise<Sorting> {
  const { provider, locale, rules, deterministic, encoding } = collation;
  const options = [
    `provider = ${PROVIDERS[provider]}`,
    `locale = ${pg.escapeLiteral(locale)}`,
    ...(rules ? [`rules = ${pg.escapeLiteral(rules)}`] : []),
    ...(deterministic ? [] : ["deterministic = false"]),
  ];
  await query(`DROP COLLATION IF EXISTS public.tried; CREATE COLLATION public.tried (${options.join(", ")})`);
  const [row] = await query<Pick<Sorting, "version">>(
    "SELECT collversion AS version FROM pg_collation WHERE collname = 'tried'",
  );
  return { version: row?.version ?? null, order: await orderOf(query, "public.tried", encoding) };
}

async function orderOf(query: Query, collation: string, encoding: string): Promise<string> {
  const samples = encoding === "UTF8" ? [...PLAIN_SAMPLES, ...UNICODE_SAMPLES] : PLAIN_SAMPLES;
  const sql = `SELECT string_agg(s, '|' ORDER BY s COLLATE ${collation}, s COLLATE "C") AS sorted FROM unnest($1::text[]) s`;
  return (await query<{ sorted: string }>(sql, [samples]))[0]?.sorted ?? "";
}
