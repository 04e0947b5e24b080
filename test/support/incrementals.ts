import { randomBytes } from "node:crypto";
import { expect } from "vitest";
import type { Ledger } from "./ledger.ts";
import type { shellIn } from "./shell.ts";

interface Subject {
  name: string;
  namespace: string;
  shell: Pick<ReturnType<typeof shellIn>, "ok" | "json">;
}

/** Rows that do not compress, about 130 bytes each. */
export function bulkRows(isPostgres: boolean, table: string, count: number) {
  const digits =
    "(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)";
  const numbers = `SELECT a.n + 10 * b.n + 100 * c.n + 1000 * d.n + 10000 * e.n AS id FROM ${[..."abcde"].map((name) => `${digits} ${name}`)}`;
  const body = `CONCAT(${[1, 2, 3, 4].map((part) => `MD5(CONCAT(id, '${table}${part}'))`)})`;
  return `CREATE TABLE ${table} (id INT PRIMARY KEY, body ${isPostgres ? "TEXT" : "VARCHAR(200)"});
    INSERT INTO ${table} SELECT id, ${body} FROM (${numbers}) numbers WHERE id < ${count} ORDER BY id`;
}

/** The contract's step for incrementals. It leaves the database encrypted. */
export async function restoresIncrementals({ name, namespace, shell }: Subject, ledger: Ledger) {
  const { isPostgres, sql } = ledger;
  const refloat = (command: string, rest = "") => shell.json(`refloat ${command} ${name} -n ${namespace} ${rest}`);
  const kubectl = (rest: string) => shell.ok(`kubectl -n ${namespace} ${rest}`);
  const policies = JSON.parse(await kubectl("get backuppolicies.refloat.dev -o json")).items;
  const policy = policies.find(({ spec }) => spec.targetRef.name === name);
  if (!policy.spec.encryption) await kubectl("create secret generic keys");
  async function encryptWith(key: string) {
    await kubectl(
      `patch secret keys -p '${JSON.stringify({ stringData: { [key]: randomBytes(32).toString("hex") } })}'`,
    );
    const spec = { encryption: { secretName: "keys", key } };
    await kubectl(
      `patch backuppolicies.refloat.dev ${policy.metadata.name} --type merge -p '${JSON.stringify({ spec })}'`,
    );
  }
  async function contents() {
    const tables = await sql("SELECT table_name FROM information_schema.tables WHERE table_schema = 'shop' ORDER BY 1");
    const all: Record<string, string> = {};
    for (const [table] of tables) all[table] = JSON.stringify(await sql(`SELECT * FROM shop.${table} ORDER BY 1`));
    return all;
  }
  const taken = new Map<string, Record<string, string>>();
  async function backUp(backup: string, type: string) {
    await refloat("backup", `--name ${backup} --${type.toLowerCase()}`);
    const { status } = JSON.parse(await kubectl(`get backups.refloat.dev ${backup} -o json`));
    expect(status, JSON.stringify(status)).toMatchObject({ type });
    taken.set(backup, await contents());
    return status.storedBytes;
  }
  async function restore(backup: string) {
    await refloat("restore", `--backup ${backup} --yes`);
    const [found, wanted] = [await contents(), taken.get(backup) ?? {}];
    expect(Object.keys(found)).toEqual(Object.keys(wanted));
    // A diff of such tables would take minutes.
    for (const table in wanted) expect(found[table] === wanted[table], `${table} of ${backup}`).toBe(true);
  }

  await encryptWith("before");
  for (const table of ["one", "two", "three"]) await sql(bulkRows(isPostgres, `shop.${table}`, 30_000));
  const fullBytes = await backUp("whole", "Full");
  await sql(`UPDATE shop.one SET body = 'changed' WHERE id % 5000 = 0; ALTER TABLE shop.two ADD COLUMN extra INT DEFAULT 7;
    CREATE INDEX by_item ON shop.orders (item); CREATE TABLE shop.added (id INT PRIMARY KEY); INSERT INTO shop.added VALUES (1)`);
  await backUp("after-ddl", "Incremental");
  const rename = (from: string, to: string) => `ALTER TABLE shop.${from} RENAME TO ${isPostgres ? "" : "shop."}${to}`;
  await sql(
    `${rename("one", "spare")}; ${rename("two", "one")}; ${rename("spare", "two")}; DROP TABLE shop.added; TRUNCATE TABLE shop.orders`,
  );
  await sql("DELETE FROM shop.three WHERE id >= 100");
  // Either leaves a shorter file under the table's name.
  await sql(isPostgres ? "VACUUM shop.three" : "OPTIMIZE TABLE shop.three");
  await backUp("after-renames", "Incremental");
  await restore("after-ddl");
  await sql("UPDATE shop.three SET body = 'restored' WHERE id = 7");
  await backUp("after-restore", "Incremental");
  await encryptWith("after");
  await sql("UPDATE shop.three SET body = 'rotated' WHERE id = 8");
  expect(await backUp("after-rotation", "Incremental")).toBeLessThan(fullBytes / 3);

  const finalizer = JSON.stringify({ metadata: { finalizers: ["percona.com/delete-backup"] } });
  for (const backup of ["whole", "after-ddl"]) {
    await kubectl(`patch backups.refloat.dev ${backup} --type merge -p '${finalizer}'`);
    await kubectl(`delete backups.refloat.dev ${backup}`);
  }
  // A drill takes nothing from the live files.
  expect(await refloat("drill", "--backup after-rotation")).toMatchObject({ phase: "Succeeded" });
  for (const backup of ["after-renames", "after-restore", "after-rotation"]) await restore(backup);
}
