import { expect } from "vitest";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pxcRestoreKind } from "../../shared/resources/operations/restore.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import type { Sandbox } from "./sandbox.ts";

type Place = Pick<Sandbox, "create" | "waitFor" | "explain">;

export const archivingTo = (storageName: string) => ({
  backup: { pitr: { enabled: true, storageName, timeBetweenUploads: 1 } },
});

export async function keysOf(store: ObjectStore, prefix = "") {
  const keys = [];
  for await (const { key } of store.list(prefix)) keys.push(key);
  return keys;
}

/** Backups and restores of one cluster, as a user makes them. */
export function operationsOn(place: Place, pxcCluster: string, { timeoutMs = 280_000, prefix = pxcCluster } = {}) {
  let count = 0;
  const nameFor = (what: string) => `${prefix}-${what}-${++count}`;

  async function ended<T extends KubeObject & { status?: { state?: string } }>(
    kind: Kind<T>,
    name: string,
    state: string,
  ) {
    const isFinal = ({ status }: T) => status?.state === "Succeeded" || status?.state === "Failed";
    const object = await place.waitFor(kind, name, isFinal, { timeoutMs });
    if (object.status?.state !== state) expect.fail(`Expected ${state}.\n${await place.explain(kind, name)}`);
    return object;
  }

  async function startBackup(storageName: string, spec: object = {}) {
    return (await place.create(pxcBackupKind, nameFor("backup"), { pxcCluster, storageName, ...spec })).metadata.name;
  }

  async function startRestore(spec: object, annotations?: Record<string, string>) {
    return (await place.create(pxcRestoreKind, nameFor("restore"), { pxcCluster, ...spec }, { annotations })).metadata
      .name;
  }

  return {
    startBackup,
    startRestore,
    backupEnded: (name: string, state = "Succeeded") => ended(pxcBackupKind, name, state),
    restoreEnded: (name: string, state = "Succeeded") => ended(pxcRestoreKind, name, state),

    /** A backup that has succeeded: its name, status and folder. */
    async backUp(storageName: string) {
      const name = await startBackup(storageName);
      const { status = {} } = await ended(pxcBackupKind, name, "Succeeded");
      return { name, status, folder: status.destination?.split("/").at(-1) ?? "" };
    },

    /** The comments of a restore that has succeeded. */
    async restore(spec: object, annotations?: Record<string, string>) {
      return (await ended(pxcRestoreKind, await startRestore(spec, annotations), "Succeeded")).status?.comments;
    },

    /** The comments of a restore that has failed. */
    async refused(spec: object, annotations?: Record<string, string>) {
      return (await ended(pxcRestoreKind, await startRestore(spec, annotations), "Failed")).status?.comments;
    },

    restorableTo(backup: string, time: number) {
      return place.waitFor(
        pxcBackupKind,
        backup,
        ({ status }) => Date.parse(status?.latestRestorableTime ?? "") >= time,
      );
    },
  };
}
