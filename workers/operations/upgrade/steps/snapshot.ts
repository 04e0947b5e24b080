import { withBandwidth } from "../../../../shared/database/bandwidth.ts";
import { storedDefinition } from "../../../../shared/database/definition/definition.ts";
import { recordSnapshot, withKeys } from "../../../../shared/database/encryption/encryption.ts";
import { getDatabase, isBackedUp } from "../../../../shared/database/kinds.ts";
import { storedKind } from "../../../../shared/database/lookup.ts";
import { shownStorage } from "../../../../shared/database/operations/locate.ts";
import { useStorage } from "../../../../shared/database/retention/survey-backups.ts";
import { snapshotBlock, snapshotStorage } from "../../../../shared/database/retention/survey-snapshots.ts";
import { Refusal } from "../../../../shared/errors.ts";
import { discardBackup } from "../../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../../shared/repository/deletion/proof.ts";
import { findManifest } from "../../../../shared/repository/manifest.ts";
import { snapshotFolders } from "../../../../shared/repository/snapshot-layout.ts";
import { DRIVE } from "../../../../shared/resources/annotations.ts";
import type { BackupStatus } from "../../../../shared/resources/operations/backup.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { backupPolicyKind } from "../../../../shared/resources/policy/backup-policy.ts";
import type { StorageSpec } from "../../../../shared/resources/policy/storage-spec.ts";
import type { ObjectStore, Storage } from "../../../../shared/storage/object-store.ts";
import { storageUrl } from "../../../../shared/storage/storage-from-spec.ts";
import { blocker } from "../../../agent/protocol/findings.ts";
import type { SnapshotPlace } from "../../../agent/protocol/tasks.ts";
import { runTask } from "../../../runtime/run-task.ts";
import { CONTINUE, fail, wait } from "../../../runtime/step.ts";
import { databaseOf, findDatabase } from "../database.ts";
import {
  continueWith,
  hasReached,
  LONG_DEADLINE_SECONDS,
  SHORT_DEADLINE_SECONDS,
  type UpgradeRun,
  type UpgradeStep,
} from "../notes.ts";
import { asFound, asNow, onVolume, whileStopped } from "../task-plan.ts";

const POLICY_WAIT_SECONDS = 10;
const OLDEST_BACKED_UP = 13;

export const findStorage: UpgradeStep = {
  name: "find-storage",
  state: "Rehearsing",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  cancellable: true,
  async run(run) {
    const { dryRun, driven } = run.noted("plan");
    try {
      const { snapshot, snapshotShown } = (await chooseSnapshotPlace(run)) ?? {};
      if (snapshot) await run.note({ snapshot, snapshotShown });
      else if (!driven) await keepOldFiles(run);
      if (snapshot || (!driven && !dryRun)) return CONTINUE;
      const { problem, mend } = noPolicy(run);
      // The policy may come from the same `kubectl apply`.
      if (driven && run.secondsInStep < POLICY_WAIT_SECONDS)
        return wait("WaitingForPolicy", `${problem} ${mend}`, 1000);
      if (!dryRun) return fail("NoSnapshotStorage", `${problem} ${mend}`);
      await run.note({ storageFinding: noPolicy(run) });
    } catch (error) {
      if (!dryRun || !(error instanceof Refusal)) throw error;
      await run.note({ storageFinding: blocker("Snapshot", "The snapshot's storage cannot be used.", error.message) });
    }
    return CONTINUE;
  },
};

/** Linked files change with the new version's first start, and without a snapshot they are the only way back. */
async function keepOldFiles(run: UpgradeRun): Promise<void> {
  const plan = run.noted("plan");
  if (plan.method !== "Link") return;
  const message = `There is no snapshot to go back to, so the files are copied, not linked. ${noPolicy(run).mend}`;
  await run.event({ type: "Warning", reason: "CopyingInstead", message, once: "copying" });
  await run.note({ plan: { ...plan, method: "Copy" } });
}

async function chooseSnapshotPlace(
  run: UpgradeRun,
): Promise<{ snapshot: SnapshotPlace; snapshotShown?: BackupStatus } | undefined> {
  const { kube } = run.services;
  const { namespace, name, uid } = run.object.metadata;
  const database = { namespace, ...databaseOf(run) };
  const policies = (await kube.list(backupPolicyKind, { namespace })).filter(
    (policy) =>
      snapshotBlock(policy) &&
      policy.spec?.targetRef.kind === database.kind &&
      policy.spec.targetRef.name === database.name,
  );
  if (policies.length > 1) {
    const names = policies.map(({ metadata }) => metadata.name).join(", ");
    throw new Refusal(
      "AmbiguousStorage",
      `Several BackupPolicies give storage for ${database.name}: ${names}. Keep one.`,
    );
  }
  const [policy] = policies;
  if (!policy) return undefined;
  const plain = snapshotStorage(policy);
  const storage = await withKeys(kube, database, plain);
  const folder = `${snapshotsFolder(run)}${name}-${uid}`;
  // Shows a missing Secret, bad credentials or a missing bucket before any work is done.
  await useStore(run, storage, (store) => findManifest(store, snapshotFolders(folder).tail));
  const found = await getDatabase(kube, database);
  const isListed = found && isBackedUp(found) && run.noted("plan").from >= OLDEST_BACKED_UP;
  const snapshotShown = isListed
    ? shownStorage(found, snapshotBlock(policy)?.block as StorageSpec, storage)
    : undefined;
  return { snapshot: { storage, folder }, snapshotShown };
}

function noPolicy(run: UpgradeRun): Finding {
  const { kind, name } = databaseOf(run);
  const create = `Create a BackupPolicy with spec.storage and spec.targetRef {kind: ${kind}, name: ${name}}.`;
  const problem = "There is nowhere to put the snapshot.";
  if (run.noted("plan").driven) return blocker("Snapshot", problem, create);
  const mend = `${create} Without one Link becomes Copy, which needs room for a second copy, and ${DRIVE} is refused.`;
  return { check: "Snapshot", severity: "warning", problem, mend };
}

/** Where all of this database's snapshots lie. */
export function snapshotsFolder(run: UpgradeRun): string {
  return `snapshots/${run.object.metadata.namespace}/${run.noted("plan").cluster.name}/`;
}

export const snapshotBase: UpgradeStep = {
  name: "snapshot",
  state: "Snapshotting",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  cancellable: true,
  skip: ({ notes }) => !notes.snapshot,
  async run(run) {
    await run.note({ reached: "snapshot" });
    const { kube } = run.services;
    const database = { namespace: run.object.metadata.namespace, ...run.noted("plan").cluster };
    return runTask(run, {
      action: "postgres-snapshot-base",
      doing: `Sending a snapshot to ${snapshotUrl(run)}.`,
      async prepare() {
        const { storage, folder } = run.noted("snapshot");
        const ref = { namespace: database.namespace, ...databaseOf(run) };
        if (storage.encryption) await recordSnapshot(kube, ref, folder);
        // A cap would only lengthen the downtime of a server that is stopped.
        const capped = run.noted("plan").online ? await withBandwidth(kube, ref, "backups", storage) : storage;
        const found = run.notes.snapshotShown && (await getDatabase(kube, ref));
        const described = found && { kind: storedKind(found), definition: await storedDefinition(kube, found) };
        return asFound(run, { snapshot: { storage: capped, folder }, database, ...described });
      },
    });
  },
};

export const shipWal: UpgradeStep = {
  name: "ship-wal",
  state: "Snapshotting",
  // The database is down meanwhile, so storage that hangs must not hold it for long.
  deadlineSeconds: 3600,
  skip: ({ notes }) => !notes.snapshot,
  run(run) {
    const { logical } = run.noted("plan");
    return runTask(run, {
      action: "postgres-snapshot-tail",
      doing: "Sending the last WAL to the snapshot.",
      // After an online upgrade the database serves meanwhile.
      retries: logical ? 10 : 2,
      prepare: () =>
        (logical ? onVolume : whileStopped)(run, {
          snapshot: run.noted("snapshot"),
          asBackup: run.notes.snapshotShown !== undefined,
        }),
      done: ({ point }) => continueWith(run, { snapshotWhole: true, snapshotPoint: point }),
    });
  },
};

/** A plain upgrade's task that got to its end has dropped the slot itself. */
function isSlotGone({ notes }: UpgradeRun): boolean {
  return notes.plan?.logical ? notes.wayBack === "refused" : !!notes.tally;
}

export const releaseWal: UpgradeStep = {
  name: "release-wal",
  state: "Tidying",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: (run) => !run.progress.failure || !run.notes.snapshot || !hasReached(run, "snapshot") || isSlotGone(run),
  async run(run) {
    if (!(await findDatabase(run))) return CONTINUE;
    return runTask(run, {
      action: "postgres-release-wal",
      doing: "Dropping the snapshot's replication slot.",
      prepare: () => asNow(run),
    });
  },
};

export const discardSnapshot: UpgradeStep = {
  name: "discard-snapshot",
  state: "Tidying",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: (run) => !run.notes.snapshot || !hasReached(run, "snapshot") || run.notes.snapshotWhole === true,
  async run(run) {
    const { storage, folder } = run.noted("snapshot");
    const { base, tail } = snapshotFolders(folder);
    await useStore(run, storage, async (store) => {
      for (const backup of [tail, base])
        await discardBackup(store, backup, DeletionProof.worthless(run.notes.snapshotWhole === true));
    });
    return CONTINUE;
  },
};

export function snapshotUrl(run: UpgradeRun): string {
  const { storage, folder } = run.noted("snapshot");
  return storageUrl(storage, folder);
}

export function useStore<T>(run: UpgradeRun, storage: Storage, use: (store: ObjectStore) => Promise<T>): Promise<T> {
  return useStorage(run.services.kube, run.object.metadata.namespace, storage, use);
}
