import { expect, test } from "vitest";
import { segmentsSince } from "../../../../workers/agent/engines/postgres/wal.ts";
import { unpinned } from "../../../../workers/agent/upgrade/carry-configuration.ts";
import { type Collation, changeOf } from "../../../../workers/agent/upgrade/checks/check-collations.ts";
import { checkDifferences, settled } from "../../../../workers/agent/upgrade/checks/check-differences.ts";
import { errorsIn } from "../../../../workers/agent/upgrade/checks/check-schema.ts";
import { differences, type Item } from "../../../../workers/agent/upgrade/checks/inventory.ts";
import type { OwnName } from "../../../../workers/agent/upgrade/checks/unqualified-names.ts";
import { buildsNames, tokensOf, unqualifiedIn } from "../../../../workers/agent/upgrade/checks/unqualified-names.ts";

test("lists WAL segments across the 4 GiB boundary, for any segment size", () => {
  expect(segmentsSince("0/FE000100", { checkpoint: "1/28", timeline: 10, segmentBytes: 2 ** 24 })).toEqual({
    needed: ["0000000A00000000000000FE", "0000000A00000000000000FF", "0000000A0000000100000000"],
  });
  expect(segmentsSince("0/FFC00000", { checkpoint: "1/28", timeline: 1, segmentBytes: 2 ** 22 }).needed).toEqual([
    "0000000100000000000003FF",
    "000000010000000100000000",
  ]);
});

test("adds the next segment when the last checkpoint may run over into it", () => {
  expect(segmentsSince("0/2000100", { checkpoint: "0/2FFFFD0", timeline: 1, segmentBytes: 2 ** 24 })).toEqual({
    needed: ["000000010000000000000002"],
    spill: "000000010000000000000003",
  });
});

test("frees a configuration from the old folder and leaves other paths alone", () => {
  const lines = [
    "data_directory = '/pgdata/pg14'",
    "ident_file='/pgdata/pg14/pg_ident.conf'",
    "ssl_key_file = '/pgdata/pg14/tls/server.key'",
    "hba_file = '/etc/pg_hba.conf'",
    "log_directory = '/pgdata/pg14_logs'",
  ];
  const active = unpinned(lines.join("\n"), "/pgdata/pg14")
    .split("\n")
    .filter((line) => !line.startsWith("#"));
  expect(active).toEqual(["ssl_key_file = 'tls/server.key'", lines[3], lines[4]]);
});

test("names what an upgrade lost, added or changed", () => {
  const role: Item = { kind: "role", name: "ann", facts: "login" };
  const sequence = (facts: string): Item => ({ kind: "sequence", name: "app.public.ids", facts });
  expect(differences([role, sequence("at 7")], [sequence("at 7"), role])).toEqual([]);
  expect(differences([role, sequence("at 7")], [sequence("at 1"), { ...role, kind: "database" }])).toEqual([
    "role ann is missing",
    "sequence app.public.ids had (at 7) and has (at 1)",
    "database ann is new",
  ]);
});

test("takes a collation for changed when its version or its order differs, but not when a version is unknown", () => {
  const sorting = { version: "2.17", order: "11|1-1" };
  const collation = { name: '"default"', database: "shop", indexes: ["public.names_key"], sorting } as Collation;
  expect(changeOf(collation, sorting)).toEqual([]);
  expect(changeOf(collation, { ...sorting, version: null })).toEqual([]);
  expect(changeOf(collation, { ...sorting, version: "2.28" })).toEqual([
    '"default" of database "shop" goes from version 2.17 to 2.28 (public.names_key)',
  ]);
  expect(changeOf(collation, { version: null, order: "1-1|11" })[0]).toContain("sorts in another order");
});

test("keeps a subscription's password out of what it reports of a rejected schema", () => {
  const output = `pg_restore: error: could not execute query: ERROR:  invalid connection string syntax
Command was: CREATE SUBSCRIPTION "feed" CONNECTION 'host=shop password=hunter2' PUBLICATION "all";`;
  expect(errorsIn(output)).toEqual(['invalid connection string syntax, in CREATE SUBSCRIPTION "feed" CONNECTION ...']);
});

test.each([
  ["SELECT rate FROM rates", "rates"],
  ['SELECT 1 FROM public.other, "rates" r', "rates"],
  ["DECLARE r rates%ROWTYPE; m mood; BEGIN END", "rates mood"],
  ["EXECUTE 'select * from RATES'", "rates"],
  ["SELECT public.unaccent('unaccent', $1)", "unaccent"],
  ["SELECT helper($1 -> 'k')", "helper ->"],
  ["SELECT rates.rate, rates, helper FROM public.rates -- FROM rates", ""],
  ["SELECT public.helper($1)::public.mood", ""],
  ["RETURN replace(t, '--', '-') || helper(t); -- it's rates", "helper"],
  ["SELECT nextval('rates'), 'rates'::regclass, CAST(x AS mood)", "rates rates mood"],
  ["SELECT j ->> 'rates', lower(mood), 'a -> b'", ""],
  ["WITH rates AS (SELECT * FROM public.rates) SELECT count(*) FROM rates", ""],
])("%s needs the search path for: %s", (body, names) => {
  const kinds = { rates: "relation", mood: "type", helper: "function", unaccent: "text search", "->": "operator" };
  const own = Object.entries(kinds).map(([name, kind]) => ({ name, kind, schema: "public" }) as OwnName);
  expect(
    unqualifiedIn(tokensOf(body), own)
      .map(({ name }) => name)
      .join(" "),
  ).toBe(names);
});

test("reports what an upgrade loses or changes, without values that may be secret, and not what changed meanwhile", () => {
  const first = {
    "table t": { relacl: ["ann=r/root"], old: "1" },
    "user mapping m": { umoptions: ["password=a"] },
    "index i": { indisvalid: "false" },
    "view v": {},
    "table busy": { relnatts: "1" },
  };
  const second = { ...first, "table busy": { relnatts: "2" } };
  const after = { "table t": { relacl: [], added: "1" }, "user mapping m": { umoptions: [] }, "constraint new": {} };
  const [a, b, c] = [first, second, after].map((facts) => new Map(Object.entries(facts)));
  expect(
    checkDifferences(settled(a, b), c).map(
      ({ severity, problem }) => `${severity} ${problem.replace(/.*(lose|:) /, "")}`,
    ),
  ).toEqual([
    "risk view v.",
    "risk table t (relacl from {ann=r/root} to {}), user mapping m (umoptions).",
    "warning index i.",
  ]);
});

test.each([
  ["BEGIN EXECUTE 'SELECT rate FROM ' || name INTO r; END", true],
  ["BEGIN EXECUTE format('SELECT rate FROM %I', name) INTO r; END", true],
  ["BEGIN EXECUTE query INTO r; END", true],
  ["SELECT to_tsvector(language::regconfig, body)", true],
  ["SELECT nextval('seq_' || n)", true],
  ["BEGIN EXECUTE 'SELECT ''a'' || $1' INTO r USING n; END", false],
  ["SELECT to_tsvector('english'::regconfig, 'execute ' || body) -- execute it", false],
  ["SELECT nextval('public.seq') || 'x'", false],
])("whether %s builds a name as it runs: %s", (body, builds) => {
  expect(buildsNames(tokensOf(body))).toBe(builds);
});
