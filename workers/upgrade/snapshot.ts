import { discardBackup, findManifest } from "../../shared/archive/manifest.ts";
import { snapshotFolders } from "../../shared/archive/snapshot-layout.ts";
import { secretReader } from "../../shared/kube/secrets.ts";
import { backupPolicyKind } from "../../shared/resources/backup-policy.ts";
import { postgresClusterKind } from "../../shared/resources/postgres-cluster.ts";
import type { ObjectStore, Storage } from "../../shared/storage/object-store.ts";
import { withStore } from "../../shared/storage/open-store.ts";
import { storageFromSpec, storageUrl } from "../../shared/storage/storage-from-spec.ts";
import { runTask } from "../workflow/run-task.ts";
import { CONTINUE, fail } from "../workflow/step.ts";
import {
  hasReached,
  LONG_DEADLINE_SECONDS,
  SHORT_DEADLINE_SECONDS,
  type UpgradeRun,
  type UpgradeStep,
} from "./notes.ts";
import { asFound, asNow, whileStopped } from "./task-plan.ts";

export const findStorage: UpgradeStep = {
  name: "find-storage",
  state: "Rehearsing",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  cancellable: true,
  async run(run) {
    const { namespace, name, uid } = run.object.metadata;
    const { cluster, driven } = run.noted("plan");
    const policies = (await run.services.kube.list(backupPolicyKind, { namespace })).filter(
      ({ spec }) =>
        spec?.storage &&
        spec.targetRef.kind === (cluster.kind ?? postgresClusterKind.kind) &&
        spec.targetRef.name === cluster.name,
    );
    if (policies.length > 1) {
      const names = policies.map(({ metadata }) => metadata.name).join(", ");
      return fail("AmbiguousStorage", `Several BackupPolicies give storage for ${cluster.name}: ${names}. Keep one.`);
    }
    const [policy] = policies;
    if (!policy?.spec?.storage) {
      if (!driven) return CONTINUE;
      return fail(
        "NoSnapshotStorage",
        "There is nowhere to put the snapshot. Create a BackupPolicy with spec.storage and " +
          `spec.targetRef {kind: ${postgresClusterKind.kind}, name: ${cluster.name}}.`,
      );
    }
    const storage = storageFromSpec(policy.spec.storage, `spec.storage of BackupPolicy ${policy.metadata.name}`);
    const folder = `snapshots/${namespace}/${cluster.name}/${name}-${uid}`;
    // Shows a missing Secret, bad credentials or a missing bucket before any work is done.
    await useStore(run, storage, (store) => findManifest(store, snapshotFolders(folder).tail));
    await run.note({ snapshot: { storage, folder } });
    return CONTINUE;
  },
};

export const snapshotBase: UpgradeStep = {
  name: "snapshot",
  state: "Snapshotting",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  cancellable: true,
  skip: ({ notes }) => !notes.snapshot,
  async run(run) {
    await run.note({ reached: "snapshot" });
    const database = { namespace: run.object.metadata.namespace, ...run.noted("plan").cluster };
    return runTask(run, {
      action: "postgres-snapshot-base",
      doing: `Sending a snapshot to ${snapshotUrl(run)}.`,
      prepare: () => asFound(run, { snapshot: run.noted("snapshot"), database }),
    });
  },
};

export const shipWal: UpgradeStep = {
  name: "ship-wal",
  state: "Snapshotting",
  // The database is down meanwhile, so storage that hangs must not hold it for long.
  deadlineSeconds: 3600,
  skip: ({ notes }) => !notes.snapshot,
  run: (run) =>
    runTask(run, {
      action: "postgres-snapshot-tail",
      doing: "Sending the last WAL to the snapshot.",
      retries: 2,
      prepare: () => whileStopped(run, { snapshot: run.noted("snapshot") }),
      async done() {
        await run.note({ snapshotWhole: true });
        return CONTINUE;
      },
    }),
};

/** An upgrade task that got to its end has dropped the slot itself. */
export const releaseWal: UpgradeStep = {
  name: "release-wal",
  state: "Tidying",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: (run) => !run.progress.failure || !run.notes.snapshot || !hasReached(run, "snapshot") || !!run.notes.tally,
  run: (run) =>
    runTask(run, {
      action: "postgres-release-wal",
      doing: "Dropping the snapshot's replication slot.",
      prepare: () => asNow(run),
    }),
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
      for (const backup of [tail, base]) await discardBackup(store, backup);
    });
    return CONTINUE;
  },
};

export function snapshotUrl(run: UpgradeRun): string {
  const { storage, folder } = run.noted("snapshot");
  return storageUrl(storage, folder);
}

function useStore<T>(run: UpgradeRun, storage: Storage, use: (store: ObjectStore) => Promise<T>): Promise<T> {
  return withStore(storage, secretReader(run.services.kube, run.object.metadata.namespace), { impatient: true }, use);
}
