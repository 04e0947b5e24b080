import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { storageEnv } from "../../infra/stack/env-file.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { volumeFolder } from "../../workers/platform/local/layout.ts";
import { startStorageProxy } from "../faults/rig/storage-proxy.ts";
import { mountDisk } from "./disk.ts";
import { startGate } from "./gate.ts";
import { openLedger } from "./ledger.ts";
import { asConnection } from "./postgres-connection.ts";
import { shellIn } from "./shell.ts";
import { ALLOW_WEBHOOKS } from "./webhook-receiver.ts";
import { startWorld } from "./world.ts";

export type TwoSites = Awaited<ReturnType<typeof startTwoSites>>;

export const PATIENTLY = { timeout: 120_000, interval: 250 };

/**
 * A database `db` whose one storage can be stopped, with an encrypted backup and a mirror in the other kind of storage.
 * It is reached through `gate`, or if `proxied`, through `proxy`. `ownDisk` takes root.
 */
export async function startTwoSites(
  family: "mysql" | "postgres",
  first: "s3" | "azure",
  { proxied = false, ownDisk = false } = {},
) {
  const world = await startWorld(ALLOW_WEBHOOKS);
  const disk = ownDisk ? await mountDisk(volumeFolder(world.home, family, world.id("db"))) : undefined;
  const second = first === "s3" ? "azure" : "s3";
  const [proxy, mirrorProxy] = await Promise.all(
    (proxied ? [first, second] : []).map((type) => startStorageProxy(world.servers[type].endpointUrl, world.bucket)),
  );
  const gate = await startGate(world.servers[first].endpointUrl);
  const behind = (type: "s3" | "azure", { endpointUrl }: { endpointUrl: string }) => ({
    ...world.storages[type],
    [type]: { ...world.storages[type][type], endpointUrl },
  });
  const storage = behind(first, proxy ?? gate);
  const key = randomBytes(32).toString("base64");
  const keyFile = join(world.home, "key");
  writeFileSync(keyFile, key);
  await world.kube.create(secretKind, { metadata: world.id("keys"), stringData: { key } });
  const archive = { storageName: first, intervalSeconds: 1 };
  await world.create(backupPolicyKind, "db", {
    targetRef: { kind: family === "mysql" ? "PerconaXtraDBCluster" : "PostgresCluster", name: "db" },
    encryption: { secretName: "keys" },
    mirrors: [{ name: "far", storage: behind(second, mirrorProxy ?? world.servers[second]) }],
    ...(family === "postgres" && { storages: { [first]: storage }, archive }),
  });
  const pitr = { enabled: true, storageName: first, timeBetweenUploads: 1 };
  if (family === "postgres") await world.createPostgres("db");
  else await world.createMysql("db", { backup: { storages: { [first]: storage, [second]: undefined }, pitr } });

  const shell = shellIn(world.home, { ...world.env, ...storageEnv(world.servers) });
  const connect = async (name: string) =>
    family === "mysql" ? world.mysql(name) : asConnection(await world.postgres(name));
  const refloat = (line: string) => shell.json(`refloat ${line} -n ${world.namespace}`);
  const protection = async () => (await world.get(backupPolicyKind, "db")).status?.protection;
  const ledger = await openLedger(() => connect("db"));
  await refloat("backup db");
  return {
    world,
    gate,
    proxy,
    mirrorProxy,
    disk,
    shell,
    ledger,
    connect,
    refloat,
    protection,
    keyFile,
    own: world.stores[first],
    mirror: world.stores[second],
    ownUrl: `${first}://${world.bucket}`,
    mirrorUrl: `${second}://${world.bucket}`,
    /** Waits until the mirror has a backup, and a commit from this time or later. */
    async mirrored(since: number) {
      const isThere = async () => {
        const [far] = (await protection())?.mirrors ?? [];
        return Boolean(far?.lastBackup && !far.behindSince && Date.parse(far.lastCommitAt ?? "") >= since) || far;
      };
      await expect.poll(isThere, PATIENTLY).toBe(true);
    },
    restorable: () => expect.poll(protection, PATIENTLY).toMatchObject({ status: "True", reason: "Restorable" }),
    async stop() {
      await ledger.stop();
      await disk?.unmount();
      await world.stop();
      gate.shut();
      proxy?.close();
      mirrorProxy?.close();
    },
  };
}
