import { join } from "node:path";
import { homeAt } from "../../infra/stack/home.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { readProtection } from "../../shared/resources/policy/protection.ts";
import { rows } from "./ledger.ts";
import { archivingTo } from "./operations.ts";
import { shellIn } from "./shell.ts";
import type { World } from "./world.ts";

/** A cluster with one table of numbers, and the command line to work on it. */
export async function openNotes(world: World, name: string, { archive = true, spec = {} } = {}) {
  await world.createMysql(name, { ...(archive && archivingTo("s3")), ...spec });
  const shell = shellIn(world.home, world.env);
  const line = (words: string) => `refloat ${words} -n ${world.namespace}`;
  const sql = async (text: string) => {
    const connection = await world.mysql(name);
    return rows(connection, text).finally(() => connection.destroy());
  };
  const notes = {
    sql,
    create: () => sql("CREATE DATABASE shop; CREATE TABLE shop.notes (n INT PRIMARY KEY)"),
    /** One transaction for each. */
    add: (...numbers: number[]) => sql(numbers.map((n) => `INSERT INTO shop.notes VALUES (${n})`).join(";")),
    read: async () => (await sql("SELECT n FROM shop.notes ORDER BY n")).flat(),
    backUp: (backup: string) => shell.ok(line(`backup ${name} --name ${backup} --storage s3`)),
    /** The restore's last words. */
    restore: async (flags: string): Promise<string> =>
      (await shell.json(line(`restore ${name} --yes ${flags}`))).message,
    refloat: (words: string) => shell.run(line(words)),
    json: (words: string) => shell.json(line(words)),
    patch: (patch: object) => world.patch(pxcClusterKind, name, patch),
    async protectedAs(reason: string) {
      const cluster = await world.waitFor(pxcClusterKind, name, (one) => readProtection(one)?.reason === reason);
      return readProtection(cluster)?.message ?? "";
    },
    volume: join(homeAt(world.home).root, "volumes", world.namespace, "mysql", name),
    async setPaused(pause: boolean) {
      const { metadata } = await notes.patch({ spec: { pause } });
      await world.waitFor(
        pxcClusterKind,
        name,
        ({ status }) =>
          status?.state === (pause ? "paused" : "ready") && status.observedGeneration === metadata.generation,
      );
    },
  };
  return notes;
}

export const range = (first: number, last: number) => Array.from({ length: last - first + 1 }, (_, at) => first + at);
