import { randomBytes } from "node:crypto";
import type { Connection, RowDataPacket } from "mysql2/promise";
import { newBackup, newRestore } from "../../../shared/api/new-operations.ts";
import { remoteStorage } from "../../../shared/database/lookup.ts";
import { readPxc } from "../../../shared/database/readers/pxc.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { podKind } from "../../../shared/resources/workloads.ts";
import { namesNoSecret } from "../../../shared/storage/own-identity.ts";
import { CONFIGURATION_KEY } from "../../../workers/hosts/pxc/members/cluster-objects.ts";
import { memberName, membersName } from "../../../workers/hosts/pxc/objects/names.ts";
import { startTrouble } from "../../../workers/platform/kubernetes/pod-state.ts";
import { type Finding, ok, skipped, warning } from "../doctor/check.ts";
import { type Copy, TROUBLE_MS } from "./copy.ts";
import { smallResources } from "./copy-spec.ts";
import { createNamespace } from "./own-namespace.ts";
import { clusterObject } from "./plan.ts";
import { PRIVATE_REFLOAT, startPrivateRefloat } from "./private-refloat.ts";
import { addRows, createTable, differenceFrom, readRows, spoilRows } from "./rows.ts";

export const SCENARIO: { name: string; play(copy: Copy): Promise<Finding> }[] = [
  { name: "start", play: start },
  { name: "backup", play: backUp },
  { name: "restore", play: restore },
  { name: "rejoin", play: rejoin },
];

/** How many rows there are at the backup, at the restore's target, and after the rejoin. */
const ROWS = { backedUp: 1000, restored: 2000, rejoined: 3000 };
/** An archiver's pod has to be scheduled and started first. */
const ARCHIVE_MS = 300_000;

export const keySecretName = (cluster: string): string => `${cluster}-key`;

async function start(copy: Copy): Promise<Finding> {
  const { plan } = copy;
  const { kube } = copy.services;
  const { namespace, name } = plan.id;
  if (plan.refuge) await createNamespace(kube, plan);
  if (plan.refuge?.release) {
    await startPrivateRefloat(kube, namespace, plan.refuge.release);
    await awaitPrivateRefloat(copy);
  }
  if (plan.configuration.inSecret) {
    const stringData = { [CONFIGURATION_KEY]: plan.configuration.text };
    await kube.create(secretKind, { metadata: { namespace, name: membersName(name) }, stringData });
  }
  if (plan.encrypted) {
    const secretName = keySecretName(name);
    const stringData = { key: randomBytes(32).toString("hex") };
    await kube.create(secretKind, { metadata: { namespace, name: secretName }, stringData });
    const targetRef = { kind: pxcClusterKind.kind, name };
    await kube.create(backupPolicyKind, { metadata: plan.id, spec: { targetRef, encryption: { secretName } } });
  }
  const { spec } = await kube.create(pxcClusterKind, clusterObject(plan));
  // Percona's CRD before 1.15 drops `unsafeFlags`, and two members are an unsafe size.
  if (!spec?.unsafeFlags) await copy.change({ allowUnsafeConfigurations: true });
  const { status } = await copy.ready();
  await copy.sql(0, async (connection) => {
    copy.version = String(await selectValue(connection, "SELECT VERSION()"));
    await createTable(connection);
    await addRows(connection, 0, ROWS.backedUp);
  });
  return ok(status?.pxc?.ready === 1 ? "One member serves." : `${status?.pxc?.ready} members serve.`);
}

function awaitPrivateRefloat(copy: Copy): Promise<unknown> {
  return copy.until(async () => {
    const pod = await copy.services.kube.get(podKind, { namespace: copy.plan.id.namespace, name: PRIVATE_REFLOAT });
    if (pod?.status?.containerStatuses?.every(({ ready }) => ready)) return { done: true };
    const trouble = pod && startTrouble(pod);
    const isStuck = trouble && trouble.reason !== "Unschedulable";
    return {
      waiting: trouble?.message ?? `Pod ${PRIVATE_REFLOAT} is starting.`,
      patienceMs: isStuck ? TROUBLE_MS : undefined,
    };
  });
}

async function backUp(copy: Copy): Promise<Finding> {
  const { id, storageName, archiveName, original, encrypted } = copy.plan;
  copy.storing = readPxc(await copy.read());
  if (archiveName) {
    const resources = smallResources(original.spec?.backup?.pitr?.resources);
    await copy.change({
      backup: { pitr: { enabled: true, storageName: archiveName, timeBetweenUploads: 1, resources } },
    });
  }
  const request = { namespace: id.namespace, database: id.name, name: id.name, storage: storageName };
  await copy.run(newBackup(request, copy.storing));
  return ok(`Stored ${ROWS.backedUp} rows${encrypted ? ", encrypted," : ""} in storage ${storageName}.`);
}

async function restore(copy: Copy): Promise<Finding> {
  const { id, archiveName } = copy.plan;
  const request = { namespace: id.namespace, database: id.name, name: id.name, backup: id.name };
  const into = readPxc(await copy.read());
  if (!archiveName) {
    await copy.sql(0, spoilRows);
    await copy.run(newRestore(request, into));
    await compareRows(copy, ROWS.backedUp);
    await copy.sql(0, (connection) => addRows(connection, ROWS.backedUp, ROWS.restored));
    return warning(
      `The backup's ${ROWS.backedUp} rows came back. No point in time was tried, since binlogs need a bucket.`,
    );
  }
  // MariaDB's commits have exact times only while an archiver watches.
  await awaitArchive(copy, 0);
  const target = await copy.sql(0, async (connection) => {
    await addRows(connection, ROWS.backedUp, ROWS.restored);
    // By the server's clock, and a whole second apart from the commits on either side.
    const second = Number(await selectValue(connection, "SELECT UNIX_TIMESTAMP()")) + 2;
    await connection.query("DO SLEEP(3)");
    await spoilRows(connection);
    return second * 1000;
  });
  await awaitArchive(copy, target);
  await copy.run(newRestore({ ...request, target: { type: "date", date: new Date(target).toISOString() } }, into));
  await compareRows(copy, ROWS.restored);
  return ok(`Each member has the ${ROWS.restored} rows of the chosen second, half of them from binlogs.`);
}

async function awaitArchive(copy: Copy, time: number): Promise<void> {
  const { id, archiveName } = copy.plan;
  // No worker can read such a bucket. The restore's own task checks the archive.
  if (namesNoSecret(remoteStorage(readPxc(await copy.read()), archiveName, "--storage"))) return;
  await copy.until(async () => {
    const { status } = (await copy.services.kube.get(backupKind, id)) ?? {};
    if (Date.parse(status?.latestRestorableTime ?? "") >= time) return { done: true };
    const stalled = findCondition(status?.conditions, "ArchiveStalled");
    if (stalled?.status === "True") return { waiting: stalled.message, patienceMs: TROUBLE_MS };
    const ready = findCondition(status?.conditions, "PITRReady");
    const waiting = ready && ready.status !== "True" ? ready.message : "The binlogs have not been archived yet.";
    return { waiting, patienceMs: ARCHIVE_MS };
  });
}

async function rejoin(copy: Copy): Promise<Finding> {
  if (!copy.plan.onKubernetes) return skipped("The local platform runs one member, so none can rejoin.");
  const size = copy.plan.spec.pxc?.size;
  await copy.change({ pxc: { size: 1 } });
  await copy.ready();
  await copy.sql(0, (connection) => addRows(connection, ROWS.restored, ROWS.rejoined));
  await copy.change({ pxc: { size } });
  await compareRows(copy, ROWS.rejoined);
  return ok(`A member left, missed ${ROWS.rejoined - ROWS.restored} rows, and came back with all ${ROWS.rejoined}.`);
}

async function compareRows(copy: Copy, count: number): Promise<void> {
  const { spec, metadata } = await copy.ready();
  for (let ordinal = 0; ordinal < Number(spec?.pxc?.size); ordinal++) {
    const difference = differenceFrom(count, await copy.sql(ordinal, readRows));
    if (difference) throw new Error(`Member ${memberName(metadata.name, ordinal)} ${difference}.`);
  }
}

async function selectValue(connection: Connection, sql: string): Promise<unknown> {
  return (await connection.query<RowDataPacket[][]>({ sql, rowsAsArray: true }))[0][0]?.[0];
}
