import { expect } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { serverTimelineOf } from "../../shared/database/lineage.ts";
import { parseLsn } from "../../shared/engines/postgres/lsn.ts";
import { readHead } from "../../shared/repository/timeline.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { volumeFolder } from "../../workers/platform/local/layout.ts";
import { rows } from "./ledger.ts";
import { asConnection } from "./postgres-connection.ts";
import { shellIn } from "./shell.ts";
import type { World } from "./world.ts";

const PATIENTLY = { timeout: 120_000, interval: 250 };

/** A PostgresCluster of the local platform whose policy archives every second, and what a user does with it. */
export async function protectedPostgres(
  world: World,
  name: string,
  { version = 14, storage = "s3", policy = {} as object } = {},
) {
  const shell = shellIn(world.home, world.env);
  if (!(await world.kube.get(postgresClusterKind, world.id(name))))
    await world.createPostgres(name, { postgresVersion: version });
  const targetRef = { kind: postgresClusterKind.kind, name };
  const spec = {
    targetRef,
    storages: world.storages,
    archive: { storageName: storage, intervalSeconds: 1 },
    ...policy,
  };
  await world.create(backupPolicyKind, name, spec);
  const connect = async (database?: string) => asConnection(await world.postgres(name, database));
  const line = (command: string, rest: string) => `refloat ${command} ${name} -n ${world.namespace} ${rest}`;
  const refloat = (command: string, rest = "") => shell.json(line(command, rest));
  async function sql(text: string, database?: string) {
    const connection = await connect(database);
    return rows(connection, text).finally(() => connection.destroy());
  }
  const protection = async () => (await refloat("status")).items[0].protection;
  return {
    name,
    shell,
    connect,
    sql,
    refloat,
    protection,
    volume: volumeFolder(world.home, "postgres", world.id(name)),
    value: async (text: string, database?: string) => (await sql(text, database))[0]?.[0],
    /** What a command that fails prints. */
    async refused(command: string, rest: string) {
      const { code, stdout, stderr } = await shell.run(line(command, rest));
      expect(code, stdout + stderr).not.toBe(0);
      return stdout + stderr;
    },
    restorable: () => expect.poll(protection, PATIENTLY).toMatchObject({ status: "True", reason: "Restorable" }),
    /** Waits until all that has been written so far is in the archive. */
    async archived() {
      const lsn = parseLsn((await sql("SELECT pg_logical_emit_message(true, 'test', '')::text"))[0][0]);
      await poll("the archive to catch up", async () => {
        const timeline = serverTimelineOf(await world.get(postgresClusterKind, name))?.timeline;
        return timeline && ((await readHead(world.stores[storage], timeline))?.position.size ?? 0) > lsn;
      });
    },
  };
}

export type ProtectedPostgres = Awaited<ReturnType<typeof protectedPostgres>>;
