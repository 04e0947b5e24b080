import type { Encryption } from "../../shared/crypto/keyring.ts";
import type { Database } from "../../shared/database/database.ts";
import { withKeys } from "../../shared/database/encryption/encryption.ts";
import { refOf } from "../../shared/database/kinds.ts";
import { originsOf } from "../../shared/database/lineage.ts";
import { archiveStorage, checkSecrets, identityOf } from "../../shared/database/lookup.ts";
import { type OtherSites, otherSites } from "../../shared/database/mirrors.ts";
import { findPolicy } from "../../shared/database/policy.ts";
import { Refusal } from "../../shared/errors.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import type { ArchivePlaces } from "../../shared/repository/archives.ts";
import type { StorageSpec } from "../../shared/resources/policy/storage-spec.ts";
import type { Storage } from "../../shared/storage/object-store.ts";
import type { Access, LiveArchive } from "../agent/protocol/tasks.ts";
import type { PodOptions, Task } from "../platform/platform.ts";
import type { Member, MembersView } from "./host.ts";

/** What the archiver needs of a database, except its storage. */
export function archiveSource(database: Database, access: Access): Omit<LiveArchive, "storage"> {
  // Patroni promotes a server as it starts, and the timeline before that one must be recorded too.
  const origin = originsOf(database).find(({ promoted }) => database.family !== "postgres" || !promoted);
  return { database: identityOf(database), access, origin };
}

/** Where an operation's task archives the newest transactions: the database's archive, or else a mirror. */
export async function archiveAtAnySite(kube: KubeClient, database: Database): Promise<Storage> {
  return {
    ...(await withKeys(kube, refOf(database), archiveStorage(database))),
    ...(await otherSites(kube, [database])),
  };
}

/** Only the servers know which of a replicated database's members is the primary, so a task is told of all. */
export function accessTo(view: MembersView, members: Member[] = view.members): Access {
  if (view.replicated) {
    const running = view.members
      .filter(({ host }) => host)
      .map(({ name, host, port, shown }) => ({ name, host, port, shown }));
    // In an order that a fail-over does not change, since a changed input restarts the archiver.
    return {
      members: running.sort((a, b) => (a.name < b.name ? -1 : 1)),
      authority: view.authority,
      ...view.replicated,
    };
  }
  return {
    members: members.map(({ host, port }) => ({ host, port })),
    password: { secretName: view.secretName, secretKey: "root" },
    authority: view.authority,
  };
}

/** What `spec.backup` and one storage ask of a task's pod. An operation's `containerOptions` replace the storage's. */
export function podOptions(
  database: Database,
  storage: StorageSpec = {},
  own?: StorageSpec["containerOptions"],
): PodOptions {
  const { serviceAccountName, imagePullSecrets, annotations: common } = database.taskPod;
  const { type, s3, azure, volume, verifyTLS, containerOptions, annotations, ...placement } = storage;
  return {
    ...placement,
    serviceAccountName,
    imagePullSecrets,
    annotations: { ...common, ...annotations },
    env: (own ?? containerOptions)?.env,
  };
}

export function archiverPod(database: Database): PodOptions {
  const pod = podOptions(database, database.storages[database.archive.storageName ?? ""]);
  return { ...pod, resources: database.archive.resources ?? pod.resources };
}

/** Where a drill, or a restore of tables, builds its copy. */
export async function scratchFor(kube: KubeClient, database: Database): Promise<NonNullable<Task["scratch"]>> {
  const policy = await findPolicy(kube, refOf(database));
  const claim = policy?.spec?.drills?.scratch;
  if (!claim || /^[1-9]\d*(\.\d+)?[MGTP]i?$/.test(claim.size)) return { claim };
  throw new Refusal(
    "InvalidSpec",
    `spec.drills.scratch.size of BackupPolicy ${policy?.metadata.name} is "${claim.size}". Write it like 200Gi.`,
  );
}

/** The archives with their keys. A former one whose Secret is gone is left out, or the task could not start. */
export async function archivesForTask(
  kube: KubeClient,
  namespace: string,
  { current, former }: ArchivePlaces,
  keys: { encryption?: Encryption } & OtherSites,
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

/** A task keeps the input that it starts with, so one that waits for a server needs all of that first. */
export function isReachable({ host, shown }: Member): boolean {
  return host !== "" && !(shown && "unknown" in shown);
}

export function whyUnreachable(member: Member | undefined): string {
  return member?.shown && "unknown" in member.shown ? member.shown.unknown : (member?.problem ?? "");
}
