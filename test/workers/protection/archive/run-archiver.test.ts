import { expect, test } from "vitest";
import { runArchiver } from "../../../../workers/protection/archive/run-archiver.ts";
import { DatabaseRun, type Services } from "../../../../workers/runtime/run.ts";
import { clusterOf, policyOf } from "../schedule/objects.ts";

test("an archiver is stopped once its policy asks for a key that cannot be had", async () => {
  const removed: string[] = [];
  const services = {
    kube: { list: async () => [policyOf({ encryption: { secretName: "absent" } })], get: async () => undefined },
    hosts: { pxc: { observe: async () => ({ members: [{ ready: true }] }) } },
    platform: {
      archivers: { remove: async ({ name }: { name: string }) => removed.push(name) },
    },
  } as unknown as Services;
  const cluster = clusterOf({ backup: { pitr: { enabled: true, storageName: "s3" } } });

  const archiver = await runArchiver(new DatabaseRun(services, cluster));

  expect(archiver).toMatchObject({ state: "stuck", reason: "EncryptionKeyMissing" });
  expect(removed).toEqual(["cluster1"]);
});
