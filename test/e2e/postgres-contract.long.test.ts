import { randomBytes } from "node:crypto";
import { afterAll, beforeAll, describe } from "vitest";
import { storageEnv } from "../../infra/stack/env-file.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { keepsTheContract } from "../support/contract.ts";
import { asConnection } from "../support/postgres-connection.ts";
import { shellIn } from "../support/shell.ts";
import { startWorld, type World } from "../support/world.ts";

for (const [storage, encrypted, version] of [
  ["s3", false, 14],
  ["s3", true, 18],
  ["azure", false, 18],
  ["azure", true, 14],
] as const) {
  describe(`${storage}${encrypted ? ", encrypted" : ""}`, () => {
    let world: World;

    beforeAll(async () => {
      world = await startWorld();
      await world.createPostgres("db", { postgresVersion: version });
      const stringData = { key: randomBytes(32).toString("base64") };
      if (encrypted) await world.kube.create(secretKind, { metadata: world.id("keys"), stringData });
    });

    afterAll(() => world?.stop());

    keepsTheContract(`PostgreSQL ${version} as a PostgresCluster on the local platform`, () => ({
      ...{ target: "postgrescluster/db", name: "db", namespace: world.namespace },
      shell: shellIn(world.home, { ...world.env, ...storageEnv(world.servers) }),
      storageUrl: `${storage}://${world.bucket}`,
      protect: `--secret ${storage}-credentials ${encrypted ? "--key-secret keys" : ""}`,
      connect: async (name) => asConnection(await world.postgres(name)),
    }));
  });
}
