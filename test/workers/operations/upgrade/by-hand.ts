import { randomUUID } from "node:crypto";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { poll } from "../../../../infra/stack/poll.ts";
import { readDatabase } from "../../../../shared/database/kinds.ts";
import { postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { storageFromSpec } from "../../../../shared/storage/storage-from-spec.ts";
import { volumeFolder } from "../../../../workers/platform/local/layout.ts";
import type { World } from "../../../support/world.ts";
import { asPostgresUser, LONG_WAIT } from "./scene.ts";

/** Runs one of the agent's actions on the volume of this name, outside any upgrade, and returns how it ended. */
export async function runAction(world: World, name: string, action: string, input: object) {
  const { apiVersion, kind } = postgresClusterKind;
  const id = randomUUID();
  const metadata = { ...world.id(name), uid: id, resourceVersion: "", creationTimestamp: "" };
  const password = { secretName: "none", secretKey: "password", optional: true };
  await world.platform.tasks.start({
    ...world.id(id),
    owner: { apiVersion, kind, name, uid: id },
    wake: { queue: "upgrade", key: { kind: "PGUpgrade", ...world.id(id) } },
    database: readDatabase({ apiVersion, kind, metadata }),
    member: 0,
    action,
    input: { id, method: "Link", jobs: 2, user: "postgres", password, ...input },
  });
  const ended = async () => {
    const status = await world.platform.tasks.status(world.id(id));
    return status.state === "running" ? undefined : status;
  };
  return poll(`${action} to end`, ended, LONG_WAIT);
}

/** Starts PostgreSQL 14 on a folder, and asks it one thing. */
export async function askFolder(data: string, query: string) {
  const dir = mkdtempSync("/tmp/refloat-test-");
  const options = `-c listen_addresses= -k ${dir}`;
  await asPostgresUser(14, "pg_ctl", "start", "-t", "200", "-D", data, "-l", join(dir, "log"), "-o", options);
  try {
    return (await asPostgresUser(14, "psql", "-XAt", "-h", dir, "-U", "postgres", "-c", query)).trim();
  } finally {
    await asPostgresUser(14, "pg_ctl", "stop", "-D", data);
    rmSync(dir, { recursive: true });
  }
}

/** Has the agent restore a snapshot of PostgreSQL 14 onto a volume that holds nothing, and asks the result one thing. */
export async function askEmptyVolume(
  world: World,
  snapshot: { storage: "s3" | "azure"; folder: string },
  query: string,
) {
  const name = `empty-${randomUUID()}`;
  const source = { folder: snapshot.folder, storage: storageFromSpec(world.storages[snapshot.storage], "storage") };
  expect(await runAction(world, name, "postgres-stage-snapshot", { from: 18, to: 14, source })).toEqual({
    state: "succeeded",
    result: { findings: [] },
  });
  const work = join(volumeFolder(world.home, "postgres", world.id(name)), "work");
  return askFolder(join(work, readdirSync(work)[0] ?? "", "staged"), query);
}
