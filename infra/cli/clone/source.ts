import { setTimeout as sleep } from "node:timers/promises";
import type { Database } from "../../../shared/database/database.ts";
import { definitionOf } from "../../../shared/database/definition/definition.ts";
import { type Definition, definitionSchema } from "../../../shared/database/definition/schema.ts";
import { readingKeys } from "../../../shared/database/encryption/encryption.ts";
import { withStoredBackup } from "../../../shared/database/history/open-backup.ts";
import { planPoint } from "../../../shared/database/history/plan.ts";
import {
  describeChoice,
  type PointPlan,
  type RestoreTarget,
  replayTarget,
} from "../../../shared/database/history/point-plan.ts";
import { findBackup } from "../../../shared/database/operations/backups.ts";
import { isBeforeUpgrade } from "../../../shared/database/operations/before-upgrade.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { ReadSecret, SecretRef } from "../../../shared/kube/secret-ref.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { timeOf } from "../../../shared/kube/server-clock.ts";
import { msOf } from "../../../shared/recovery/timeline.ts";
import { readField } from "../../../shared/repository/inventory.ts";
import { findManifest, readManifest } from "../../../shared/repository/manifest.ts";
import { despiteCompaction } from "../../../shared/repository/open-segments.ts";
import { snapshotFolders } from "../../../shared/repository/snapshot-layout.ts";
import { SNAPSHOT_OF } from "../../../shared/resources/annotations.ts";
import { type Backup, backupKind } from "../../../shared/resources/operations/backup.ts";
import type { StorageBlock } from "../../../shared/storage/storage-from-spec.ts";
import type { VersionsToRead } from "../../../shared/storage/versions.ts";
import { type BucketOptions, nameOf, onlyDatabase, withContents } from "../bucket/bucket-contents.ts";
import { readLocalSecret } from "../bucket/open-bucket.ts";
import { planInBucket } from "../bucket/plan-in-bucket.ts";
import { type PointOptions, targetOf } from "../commands/point.ts";
import { type KubeOptions, requireBackedUp, type Session } from "../session.ts";
import { remark } from "../terminal/output.ts";
import { showTime } from "../terminal/text.ts";

export interface SourceOptions extends KubeOptions, BucketOptions, PointOptions {}

/** What a clone is made from. */
export interface Source {
  definition: Definition;
  plan: PointPlan;
  /** The namespace that has the database and its Secrets. Missing for a bucket. */
  namespace?: string;
  destination: string;
  backupStorage: StorageBlock;
  archiveStorage?: StorageBlock;
  versions?: VersionsToRead;
  /** The keys of what is encrypted. */
  keys: SecretRef[];
  readSecret: ReadSecret;
}

const CATCH_UP_POLL_MS = 2000;
/** An idle archiver says once a minute that nothing is missing. */
const IDLE_REPORT_MS = 75_000;
const NO_BINLOGS = ["BinlogsNotFound", "BackupNotLogged"];

/** `awaitsArchive`: the restore cannot reach this database's server, so `latest` needs its last commits archived. */
export async function fromDatabase(
  session: Session,
  name: string,
  options: SourceOptions,
  awaitsArchive: boolean,
): Promise<Source> {
  const { kube, namespace } = session;
  const database = await requireBackedUp(session, name);
  const startedAt = timeOf(kube);
  const planTo = (target: RestoreTarget): Promise<PointPlan> =>
    planPoint(kube, database, target, { backupName: options.backup, timeline: options.timeline });
  let plan = await planOrNewest(options, planTo);
  if (awaitsArchive && plan.pitr?.type === "latest" && !options.timeline && !database.paused) {
    const deadline = Date.now() + IDLE_REPORT_MS + 2000 * database.archive.intervalSeconds;
    remark(`Waiting for the archive to hold all that ${database.metadata.name} has committed so far.`);
    while (msOf(plan.replay?.archivedUntil) < startedAt) {
      if (Date.now() > deadline || !database.archive.enabled) {
        const end = plan.replay?.archivedUntil ?? plan.backup.at;
        throw new Refusal(
          "ArchiveBehind",
          `Its archive ends at ${showTime(end)}. Mend that, or go without what came later with --to ${end}.`,
        );
      }
      await sleep(CATCH_UP_POLL_MS);
      plan = await planTo({ type: "latest" });
    }
  }
  const backup = await findBackup(kube, { namespace, name: plan.backup.name }, backupKind.apiVersion);
  const { destination = "", s3, azure, verifyTLS } = backup.status ?? {};
  const { encryption } = await readingKeys(kube, [backup, database]);
  return {
    definition: await definitionAt(session, database, backup),
    plan,
    namespace,
    destination,
    backupStorage: { s3, azure, verifyTLS },
    archiveStorage: database.storages[database.archive.storageName ?? ""],
    keys: encryption?.others ?? [],
    readSecret: secretReader(kube, namespace),
  };
}

export function fromBucket(url: string, options: SourceOptions): Promise<Source> {
  return withContents(url, options, async (contents) => {
    const backup = options.backup ?? contents.named;
    const database = onlyDatabase(contents, backup);
    let folder = "";
    const plan = await planOrNewest({ ...options, backup }, async (target) => {
      const { history, recovery, stored } = await despiteCompaction(() =>
        planInBucket(contents, database, replayTarget(target) ?? { type: "backup" }, backup, options.timeline),
      );
      folder = stored.folder;
      const choice = { backup: stored.object, at: stored.facts.consistentAt, recovery };
      return describeChoice(history, choice, target, { sizes: { storedBytes: stored.storedBytes }, warnings: [] });
    });
    const { store, bucket, binlogs } = contents;
    // A safety backup has no definition, and its database's other backups do.
    for (const one of [folder, ...database.backups.map((stored) => stored.folder)]) {
      const manifest = await findManifest(store, one);
      const definition = manifest && (await readField("definition", definitionSchema, store, one, manifest));
      if (!definition) continue;
      const keys = bucket.storage.encryption?.others ?? [];
      const archiveStorage = binlogs.bucket.block;
      return {
        definition,
        plan,
        destination: store.url(folder),
        backupStorage: bucket.block,
        versions: bucket.storage.versions,
        archiveStorage,
        keys,
        readSecret: readLocalSecret(),
      };
    }
    const mend = "Create the database yourself, then run `refloat import` and `refloat restore`.";
    throw new Refusal(
      "DefinitionMissing",
      `No backup of ${nameOf(database.identity)} says how to make that database again. ${mend}`,
    );
  });
}

/** Without a point, it is the latest transaction, or the newest backup of a database that has no binlogs. */
async function planOrNewest(
  options: PointOptions,
  plan: (target: RestoreTarget) => Promise<PointPlan>,
): Promise<PointPlan> {
  if ([options.to, options.before, options.backup].some((given) => given !== undefined)) return plan(targetOf(options));
  return plan({ type: "latest" }).catch((error) => {
    if (!(error instanceof Refusal && NO_BINLOGS.includes(error.reason))) throw error;
    remark("No archive follows its backups, so the clone gets the newest backup as it was taken.");
    return plan({ type: "backup" });
  });
}

/** The database's present spec. For a backup from before an upgrade, the spec that it recorded, with the old version. */
async function definitionAt({ kube }: Session, database: Database, backup: Backup): Promise<Definition> {
  const recorded = isBeforeUpgrade(database, backup)
    ? await withStoredBackup(kube, database, backup, async (store, own) => {
        const folder = SNAPSHOT_OF in (backup.metadata.annotations ?? {}) ? snapshotFolders(own).base : own;
        return readField("definition", definitionSchema, store, folder, await readManifest(store, folder));
      })
    : undefined;
  return recorded ? refuseNodeAccess(recorded) : definitionOf(kube, database);
}

/** What a spec from a bucket may not ask for unseen, since whoever can write there would run it with the caller's rights. */
const REACHES_NODE = /"(privileged|hostPID|hostIPC|hostNetwork)":true|"hostPath":/;

export function refuseNodeAccess(definition: Definition): Definition {
  if (!REACHES_NODE.test(JSON.stringify(definition))) return definition;
  const mend = "Create the database yourself, then run `refloat import` and `refloat restore`.";
  throw new Refusal("DefinitionRefused", `The stored spec gives its pods access to their node. ${mend}`);
}
