import type { Encryption } from "../../shared/crypto/keyring.ts";
import { originsOf } from "../../shared/database/lineage.ts";
import { checkSecrets, identityOf } from "../../shared/database/lookup.ts";
import { findPolicy, refOf } from "../../shared/database/policy.ts";
import { Refusal } from "../../shared/errors.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import type { ArchivePlaces } from "../../shared/repository/archives.ts";
import type { PxcCluster, StorageSpec } from "../../shared/resources/percona/pxc-cluster.ts";
import type { LiveArchive } from "../agent/engines/mysql/binlog/follow.ts";
import type { Access } from "../agent/engines/mysql/server/session.ts";
import type { Member, MembersView, PodOptions, Task } from "../platform/platform.ts";

/** What the archiver needs of a cluster, but for its storage. */
export function archiveSource(cluster: PxcCluster, access: Access): Omit<LiveArchive, "storage"> {
  return { database: identityOf(cluster), access, origin: originsOf(cluster)[0] };
}

export function accessTo(view: MembersView, members: Member[] = view.members): Access {
  return {
    members: members.map(({ host, port }) => ({ host, port })),
    password: { secretName: view.secretName, secretKey: "root" },
    authority: view.authority,
  };
}

/** What `spec.backup` and one storage ask of a task's pod. An operation's `containerOptions` replace the storage's. */
export function podOptions(
  cluster: PxcCluster,
  storage: StorageSpec = {},
  own?: StorageSpec["containerOptions"],
): PodOptions {
  const { serviceAccountName, imagePullSecrets, annotations: common } = cluster.spec?.backup ?? {};
  const { type, s3, azure, volume, verifyTLS, containerOptions, annotations, ...placement } = storage;
  return {
    ...placement,
    serviceAccountName,
    imagePullSecrets,
    annotations: { ...common, ...annotations },
    env: (own ?? containerOptions)?.env,
  };
}

/** Where a drill, or a restore of tables, builds its copy. */
export async function scratchFor(kube: KubeClient, cluster: PxcCluster): Promise<NonNullable<Task["scratch"]>> {
  const policy = await findPolicy(kube, refOf(cluster));
  const claim = policy?.spec?.drills?.scratch;
  if (!claim || /^[1-9]\d*(\.\d+)?[MGTP]i?$/.test(claim.size)) return { claim };
  throw new Refusal(
    "InvalidSpec",
    `spec.drills.scratch.size of BackupPolicy ${policy?.metadata.name} is "${claim.size}". Write it like 200Gi.`,
  );
}

/** With the keys to read them. A task cannot start without one of its Secrets, so a former archive whose Secret has gone is left out. */
export async function archivesForTask(
  kube: KubeClient,
  namespace: string,
  { current, former }: ArchivePlaces,
  keys: { encryption?: Encryption },
): Promise<ArchivePlaces> {
  const places: ArchivePlaces = { current: current.map((storage) => ({ ...storage, ...keys })), former: [] };
  for (const storage of former) {
    try {
      await checkSecrets(kube, namespace, storage);
      places.former.push({ ...storage, ...keys });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
  }
  return places;
}
