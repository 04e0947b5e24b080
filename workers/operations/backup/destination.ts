import { createHash } from "node:crypto";

import { CLAIM_FOLDER } from "../../../shared/database/operations/locate.ts";
import { isSafetyBackup } from "../../../shared/database/operations/safety-backups.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { Metadata } from "../../../shared/kube/kube-client.ts";
import { ownerReference } from "../../../shared/kube/owner.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { deleteMarker, discardBackup } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { claimKind } from "../../../shared/resources/core.ts";
import { ObjectExists, ObjectMissing, type ObjectStore } from "../../../shared/storage/object-store.ts";
import { withStore } from "../../../shared/storage/open-store.ts";
import { lendsIdentityTo, namesNoSecret } from "../../../shared/storage/own-identity.ts";
import { CONTINUE } from "../../runtime/step.ts";
import { type BackupRun, type BackupStep, notedDatabase } from "./notes.ts";

/** Upstream's claim name. A name that is too long is cut and gets a hash, so that two backups never share a claim. */
export function claimName({ name }: Pick<Metadata, "name">): string {
  if (name.length <= 60) return `xb-${name}`;
  return `xb-${name.slice(0, 51).replace(/[.-]+$/, "")}-${createHash("sha256").update(name).digest("hex").slice(0, 8)}`;
}

/** Upstream's folder name, and a fallback with the uid for when two backups were created in the same second. */
export function folderNames(
  database: string,
  { creationTimestamp, uid }: Pick<Metadata, "creationTimestamp" | "uid">,
  ending = "full",
): [string, string] {
  const name = `${database}-${creationTimestamp.slice(0, 19).replace("T", "-")}`;
  return [`${name}-${ending}`, `${name}-${uid.slice(0, 8)}-${ending}`];
}

function foldersFor({ object, notes }: BackupRun): [string, string] {
  const ending = isSafetyBackup(object) ? "safety" : notes.base ? "incr" : "full";
  return folderNames(notes.cluster ?? "", object.metadata, ending);
}

/** Whether the worker cannot open the storage: a claim, or a bucket that tasks sign in to as their service account. */
export function onlyTasksReach({ notes: { storage }, object }: BackupRun): boolean {
  return storage?.type === "filesystem" || (namesNoSecret(storage) && !lendsIdentityTo(object.metadata.namespace));
}

export const claimDestination: BackupStep = {
  name: "claim-destination",
  state: "Starting",
  deadlineSeconds: 300,
  cancellable: true,
  async run(run) {
    if (run.noted("storage").type === "filesystem") await createClaim(run);
    // A folder name that contains the uid is unique, so it needs no in-progress marker.
    else if (isSafetyBackup(run.object) || onlyTasksReach(run) || (await isMirrored(run)))
      await run.note({ folder: foldersFor(run)[1] });
    else await withBucket(run, (store) => claimFolder(run, store));
    await run.note({ claimed: true });
    return CONTINUE;
  },
};

/** Runs in the worker, so that it works even when the database is gone. */
export const discardParts: BackupStep = {
  name: "discard-parts",
  state: "Running",
  deadlineSeconds: 600,
  skip: (run) => !run.notes.claimed || onlyTasksReach(run),
  async run(run) {
    const proof = DeletionProof.worthless(!run.progress.failure);
    await withBucket(run, (store) => discardBackup(store, run.noted("folder"), proof));
    return CONTINUE;
  },
};

/** Deletes the in-progress marker. From here on, a finished backup's manifest shows who owns the folder. */
export const releaseDestination: BackupStep = {
  name: "release-destination",
  state: "Running",
  deadlineSeconds: 60,
  skip: (run) => !run.notes.folder || onlyTasksReach(run),
  async run(run) {
    const folder = run.noted("folder");
    await withBucket(run, async (store) => {
      if ((await ownerOf(store, folder)) === run.object.metadata.uid) await deleteMarker(store, markerOf(folder));
    });
    return CONTINUE;
  },
};

/** A mirror holds backups from several storages, and two of one second would have one name there. */
async function isMirrored(run: BackupRun): Promise<boolean> {
  return Boolean((await findPolicy(run.services.kube, notedDatabase(run)))?.spec?.mirrors?.length);
}

async function claimFolder(run: BackupRun, store: ObjectStore): Promise<void> {
  const { metadata } = run.object;
  for (const folder of foldersFor(run)) {
    const owner = await ownerOf(store, folder);
    if (owner && owner !== metadata.uid) continue;
    await run.note({ folder });
    try {
      if (!owner) await store.put(markerOf(folder), Buffer.from(metadata.uid), { createOnly: true });
    } catch (error) {
      if (error instanceof ObjectExists) continue;
      throw error;
    }
    // Checked after the marker is ours, since another backup gives its marker up once it is done.
    if (await isEmpty(store, folder)) return;
    await deleteMarker(store, markerOf(folder));
  }
  throw new Refusal(
    "DestinationTaken",
    `Other backups hold both folders that this one could use in ${store.url()}. Create it again.`,
  );
}

async function createClaim(run: BackupRun): Promise<void> {
  const { kube } = run.services;
  const { namespace, uid } = run.object.metadata;
  const { pvc: spec, storageName } = run.noted("shown");
  if (!spec)
    throw new Refusal(
      "InvalidStorage",
      `Storage ${storageName} has no volume.persistentVolumeClaim. Describe the claim to create there.`,
    );
  const id = { namespace, name: claimName(run.object.metadata) };
  const metadata = { ...id, ownerReferences: [ownerReference(run.object)] };
  const claim =
    (await kube.get(claimKind, id)) ??
    (await kube.create(claimKind, { metadata, spec: { accessModes: ["ReadWriteOnce"], ...spec } }));
  if (!claim.metadata.ownerReferences?.some((owner) => owner.uid === uid)) {
    throw new Refusal(
      "DestinationTaken",
      `PersistentVolumeClaim ${id.name} exists and belongs to something else. Give this backup another name.`,
    );
  }
  await run.note({ folder: CLAIM_FOLDER });
}

function withBucket(run: BackupRun, use: (store: ObjectStore) => Promise<void>): Promise<void> {
  return withStore(
    run.noted("storage"),
    secretReader(run.services.kube, run.object.metadata.namespace),
    { impatient: true },
    use,
  );
}

export function markerOf(folder: string): string {
  return `${folder}.in-progress`;
}

export async function ownerOf(store: ObjectStore, folder: string): Promise<string | undefined> {
  try {
    // The marker is read twice: it has no checksum, and a garbled owner would be taken for another backup.
    const [first, second] = await Promise.all([store.get(markerOf(folder)), store.get(markerOf(folder))]);
    if (!first.equals(second)) throw new Error(`Two downloads of ${store.url(markerOf(folder))} differ`);
    return first.toString();
  } catch (error) {
    if (error instanceof ObjectMissing) return undefined;
    throw error;
  }
}

async function isEmpty(store: ObjectStore, folder: string): Promise<boolean> {
  for await (const _ of store.list(`${folder}/`)) return false;
  return true;
}
