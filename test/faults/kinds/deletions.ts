import { leaseKind } from "../../../shared/resources/core.ts";
import { ENGINES } from "../engines/all.ts";
import type { StorageRule } from "../rig/storage-proxy.ts";
import { DEADLINE_MS, type Fault, type Scene } from "./fault.ts";

const PART = /\/(part|pages)-\d+\.zst$/;

/** Harms a part of the backup that the operation reads, and puts it back afterwards. */
async function harmSource(scene: Scene, harm: (key: string, bytes: Buffer) => Promise<void>) {
  const { site, operation, dice, source, hit } = scene;
  const key = dice.pick((source?.keys ?? []).filter((key) => PART.test(key)));
  const bytes = await site.store.get(key);
  await harm(key, Buffer.from(bytes));
  hit(key);
  await operation.last(DEADLINE_MS);
  // A backup that was deleted meanwhile must not get an object back, unless others need it.
  const backup = await scene.rig.kube.get(ENGINES[site.engine].backupKind, site.id(source?.name ?? ""));
  if ((backup && !backup.metadata.deletionTimestamp) || source?.isShared(key)) await site.store.put(key, bytes);
}

/** Deletes a part that is stored while a later one is on its way, so before the backup has its manifest. */
async function deleteNewPart({ site, operation, hit }: Scene) {
  let isDone = false;
  const rule: StorageRule = async ({ method, key }) => {
    if (isDone || method !== "PUT" || !PART.test(key)) return;
    const [earlier] = await site.keys(key.replace(PART, "/$1-"));
    if (!earlier || isDone) return;
    isDone = true;
    await site.store.delete([earlier]);
    hit(earlier);
  };
  site.proxy.rules.add(rule);
  await operation.find(() => isDone);
  site.proxy.rules.delete(rule);
}

export const DELETIONS: Fault[] = [
  {
    name: "operation-deleted",
    during: { backup: [], restore: [], rivals: [], verify: [], upgrade: [] },
    weight: 2,
    causes: /was deleted before the operation ended/,
    async strike({ rig, site, object, hit }) {
      if (!object) throw new Error("The round has no object.");
      await rig.kube.delete(object.kind, site.id(object.name));
      hit();
    },
  },
  {
    name: "source-backup-deleted",
    during: { restore: [], verify: [] },
    weight: 0.5,
    causes: /is being deleted|Backup .* (does not exist|was not found)/,
    async strike({ rig, site, source, hit }) {
      if (!source) throw new Error("The round reads no backup.");
      source.forget();
      await rig.kube.delete(ENGINES[site.engine].backupKind, site.id(source.name));
      hit();
    },
  },
  {
    name: "lease-deleted",
    during: { restore: [], upgrade: [] },
    weight: 1,
    async strike({ rig: { kube }, site: { namespace }, operation, hit }) {
      const lease = await operation.find(async () => (await kube.list(leaseKind, { namespace }))[0]);
      if (lease) await kube.delete(leaseKind, lease.metadata).then(() => hit());
    },
  },
  {
    name: "part-deleted",
    during: { backup: ["check"], restore: ["check"], upgrade: ["await-permission"] },
    weight: 1,
    causes: /The part \S+ is missing|A part in \S+ was deleted/,
    strike: (scene) =>
      scene.source ? harmSource(scene, (key) => scene.site.store.delete([key])) : deleteNewPart(scene),
  },
  {
    name: "stored-bit-flipped",
    during: { restore: ["check"] },
    weight: 0.5,
    causes: /The part \S+ is damaged/,
    strike: (scene) =>
      harmSource(scene, (key, bytes) => {
        const at = scene.dice.between(0, bytes.length - 1);
        bytes.writeUInt8(bytes.readUInt8(at) ^ (1 << scene.dice.between(0, 7)), at);
        return scene.site.store.put(key, bytes);
      }),
  },
];
