import { bandwidthOf } from "../../../shared/database/bandwidth.ts";
import type { Database } from "../../../shared/database/database.ts";
import { settleEncryption } from "../../../shared/database/encryption/encryption.ts";
import { readEncryptionRecord } from "../../../shared/database/encryption/encryption-record.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { lineageOf } from "../../../shared/database/lineage.ts";
import { checkSecrets } from "../../../shared/database/lookup.ts";
import {
  bucketsOf,
  isValidMirror,
  type Mirror,
  ownLock,
  readMirrors,
  usableLock,
} from "../../../shared/database/mirrors.ts";
import { Refusal } from "../../../shared/errors.ts";
import { KubeError } from "../../../shared/kube/kube-client.ts";
import { ownerReference } from "../../../shared/kube/owner.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import type { BackupPolicy } from "../../../shared/resources/policy/backup-policy.ts";
import type { Protection } from "../../../shared/resources/policy/protection.ts";
import type { Spare } from "../../../shared/storage/object-store.ts";
import { storageUrl } from "../../../shared/storage/storage-from-spec.ts";
import type { Trouble } from "../../agent/protocol/protocol.ts";
import type { MirrorInput } from "../../agent/protocol/tasks.ts";
import { podOptions } from "../../hosts/task-input.ts";
import { mirrorTaskOf, type TaskStatus } from "../../platform/platform.ts";
import { type Services, sharingReads } from "../../runtime/run.ts";
import type { Subject } from "../subject.ts";
import { isFormerSite } from "./former-site.ts";
import { type Asked, judgeSites, type SitesVerdict, type TaskState } from "./judge-sites.ts";

/** A pod needs this long to be scheduled and started before its wait counts as a problem. */
const PATIENCE_MS = 60_000;
const CHANGING_RECHECK_MS = 1000;
const SHORTEST_ROUND_SECONDS = 1;
const LONGEST_ROUND_SECONDS = 30;

export interface SitesOutcome extends SitesVerdict {
  recheckMs?: number;
}

/** Keeps the task running for as long as the policy has a mirror or a lock, also through a pause or a restore. */
export async function runMirrors(
  services: Services,
  { ref, policy, backedUp: database }: Subject,
  backups: readonly Backup[],
  before: Protection | undefined,
): Promise<SitesOutcome> {
  if (policy && database && (policy.spec?.mirrors?.length || policy.spec?.lock))
    return keepRunning(sharingReads(services, [secretKind]), database, policy, backups, before);
  // A worker may have died between the task's start and the status that tells of it.
  const mayRun =
    before?.mirrors || before?.locks || (policy && policy.status?.observedGeneration !== policy.metadata.generation);
  if (!mayRun || (await services.platform.archivers.remove(mirrorTaskOf(ref)))) return { findings: [] };
  return { mirrors: [], findings: [], recheckMs: CHANGING_RECHECK_MS };
}

async function keepRunning(
  services: Services,
  database: Database,
  policy: BackupPolicy,
  backups: readonly Backup[],
  before: Protection | undefined,
): Promise<SitesOutcome> {
  const { kube } = services;
  const { namespace } = database.metadata;
  const lackOf = ({ storage }: Spare): Promise<Trouble | undefined> =>
    checkSecrets(kube, namespace, storage).then(() => undefined, asTrouble);

  const asked: Asked = { mirrors: [], locks: [] };
  const sources: Spare[] = [];
  let lacking: Trouble | undefined;
  const lock = usableLock(policy);
  const invalid = await Promise.resolve(policy)
    .then(ownLock)
    .then(() => undefined, asTrouble);
  for (const { name, storage } of bucketsOf(database)) {
    const trouble = await lackOf({ name, storage });
    if (!trouble) sources.push({ name, storage: { ...storage, lock } });
    if (policy.spec?.lock) asked.locks.push({ storage: name, trouble: invalid ?? trouble });
    lacking ??= trouble;
  }
  const lacksSource = lacking !== undefined || undefined;
  if (sources.length === 0) lacking ??= noBucket(database);
  if (policy.spec?.lock && asked.locks.length === 0) asked.locks.push({ storage: "(none)", trouble: lacking });
  const mirrors: Mirror[] = [];
  for (const mirror of readMirrors(policy, database)) {
    const { name } = mirror;
    if (!isValidMirror(mirror)) {
      asked.mirrors.push({ name, trouble: asTrouble(mirror.refusal) });
      continue;
    }
    const trouble = await lackOf(mirror);
    const keepsAll = policy.spec?.retention?.dryRun || isFormerSite(mirror, sources, backups);
    if (!trouble) mirrors.push(keepsAll ? { ...mirror, retention: undefined } : mirror);
    asked.mirrors.push({ name, url: storageUrl(mirror.storage), trouble: trouble ?? lacking });
  }

  const roundSeconds = Math.min(
    LONGEST_ROUND_SECONDS,
    Math.max(SHORTEST_ROUND_SECONDS, database.archive.intervalSeconds),
  );
  const task = await start(services, database, policy, { sources, mirrors, lacksSource, roundSeconds }).catch(
    (error): TaskState => ({ trouble: asTrouble(error) }),
  );
  const recheckMs =
    task.report || task.trouble ? Math.max(CHANGING_RECHECK_MS, roundSeconds * 1000) : CHANGING_RECHECK_MS;
  return { ...judgeSites(asked, task, before, Date.now()), recheckMs };
}

async function start(
  { kube, platform }: Services,
  database: Database,
  policy: BackupPolicy,
  given: Pick<MirrorInput, "sources" | "mirrors" | "lacksSource" | "roundSeconds">,
): Promise<TaskState> {
  const ref = refOf(database);
  const encryption = await settleEncryption(kube, ref);
  const keyed = <Place extends Spare>(place: Place): Place => ({ ...place, storage: { ...place.storage, encryption } });
  const input: MirrorInput = {
    ...given,
    sources: given.sources.map(keyed),
    mirrors: given.mirrors.map(keyed),
    lineage: lineageOf(database),
    archive: database.archive.storageName,
    encryptedSince: encryption && (await readEncryptionRecord(kube, ref))?.since,
    bytesPerSecond: bandwidthOf(policy, "backups"),
  };
  const placed = policy.spec?.mirrors?.[0]?.storage ?? database.storages[given.sources[0]?.name ?? ""];
  const status = await platform.archivers.ensure({
    ...mirrorTaskOf(ref),
    owner: ownerReference(database),
    wake: { queue: "protection", key: ref },
    database,
    action: "keepMirrors",
    input,
    pod: podOptions(database, placed),
  });
  return stateOf(status);
}

function stateOf(status: TaskStatus): TaskState {
  if (status.state === "failed" || (status.state === "pending" && Date.now() - status.since.getTime() > PATIENCE_MS))
    return { trouble: { reason: status.reason, message: status.message } };
  if (status.state !== "running" || !status.progress) return {};
  const { problem, message, sites } = status.progress;
  return problem ? { trouble: { reason: problem, message } } : { report: sites };
}

function noBucket({ terms }: Database): Trouble {
  return {
    reason: "InvalidSpec",
    message: `${terms.storages} has no s3 or azure storage, and a claim will not do. Add one.`,
  };
}

function asTrouble(error: unknown): Trouble {
  // A Deployment that is turned away must not keep the rest of the status from being written.
  if (error instanceof KubeError && [400, 403, 422].includes(error.status))
    return { reason: "TaskRefused", message: error.message };
  if (!(error instanceof Refusal)) throw error;
  return { reason: error.reason, message: error.message };
}
