import { findCondition } from "../../kube/conditions.ts";
import type { PostgresCluster } from "../../resources/crunchy/postgres-cluster.ts";
import type { BackupPolicy } from "../../resources/policy/backup-policy.ts";
import type { Connection } from "../../resources/policy/connection.ts";
import type { Database, DatabaseStatus, Replicated } from "../database.ts";
import { logHeldOf } from "../log-held.ts";
import { holdFrom, POLICY_TERMS, storagesFrom } from "./from-policy.ts";

/** A PostgresCluster or a StatefulSet as it is without storages: Refloat upgrades it, and does not back it up. */
export function readPostgres(cluster: PostgresCluster): Database {
  const { apiVersion, kind, metadata, spec } = cluster;
  return {
    apiVersion,
    kind,
    metadata,
    family: "postgres",
    source: cluster,
    terms: { resource: kind.toLowerCase(), storages: "spec.storage", archive: "", resume: "Start it." },
    storages: {},
    archive: { enabled: false, intervalSeconds: 0 },
    schedules: [],
    backups: { limits: {}, recorded: {} },
    passwords: {},
    taskPod: {},
    members: { size: spec?.instances?.reduce((sum, { replicas = 1 }) => sum + replicas, 0) ?? 1, image: spec?.image },
    paused: spec?.shutdown === true,
    leaving: metadata.deletionTimestamp !== undefined,
    status: statusOf(cluster),
  };
}

function statusOf({ metadata, spec, status }: PostgresCluster): DatabaseStatus {
  const condition = findCondition(status?.conditions, "Ready");
  const sets = status?.instances ?? [];
  const serving =
    sets.length > 0 && sets.every(({ replicas, readyReplicas }) => replicas && readyReplicas === replicas);
  const failing = condition?.status === "False" && !["Initializing", "Stopping", "Paused"].includes(condition.reason);
  let state = serving ? "ready" : "initializing";
  if (spec?.shutdown) state = sets.some(({ replicas }) => replicas) ? "stopping" : "paused";
  if (failing) state = "error";
  return {
    state: status && state,
    readyMembers: sets.reduce((sum, { readyReplicas = 0 }) => sum + readyReplicas, 0),
    current: status?.observedGeneration === metadata.generation,
    message: condition?.message,
    version: spec?.postgresVersion?.toString(),
  };
}

/** A PostgresCluster that Refloat backs up, with what only its Host needs. */
export interface ProtectedCluster extends Database {
  source: PostgresCluster;
  replicated: Replicated;
  policy?: BackupPolicy;
  connection: Connection;
}

export function readProtectedCluster(cluster: PostgresCluster, policy: BackupPolicy | undefined): ProtectedCluster {
  const {
    metadata: { name },
    spec,
  } = cluster;
  const plain = readPostgres(cluster);
  const connection = (policy ? policy.spec?.connection : logHeldOf(cluster)?.connection) ?? {};
  const { user = "postgres", passwordSecret, accounts = [] } = connection;
  const { storages, archive } = storagesFrom(policy);
  const claims =
    spec?.instances?.map((instances) => instances.walVolumeClaimSpec ?? instances.dataVolumeClaimSpec) ?? [];
  // Crunchy's operator keeps each user's password in a Secret. Without spec.users, it makes one of the cluster's name.
  const users = [...(spec?.users?.map((one) => one.name) ?? [name]), user].filter((one) => one !== undefined);
  const secrets = [
    ...users.map((one) => ({ user: one, passwordSecret: { name: `${name}-pguser-${one}`, key: "password" } })),
    ...accounts,
    ...(passwordSecret ? [{ user, passwordSecret }] : []),
  ];
  const held = spec?.standby?.enabled
    ? "is a standby cluster"
    : spec?.paused
      ? "has spec.paused, so its operator would not stop it"
      : undefined;
  return {
    ...plain,
    source: cluster,
    policy,
    connection,
    terms: { ...plain.terms, ...POLICY_TERMS, resume: "Clear its spec.shutdown." },
    storages,
    archive: { ...archive, hold: holdFrom(policy, claims) },
    backups: { limits: {}, recorded: { image: spec?.image } },
    passwords: Object.fromEntries(
      secrets.map((one) => [
        one.user,
        { secretName: one.passwordSecret.name, secretKey: one.passwordSecret.key, optional: one.user !== user },
      ]),
    ),
    replicated: {
      user,
      hasPolicy: policy !== undefined,
      version: spec?.postgresVersion,
      notInPlace: held && `PostgresCluster ${name} ${held}. Change that, or bring tables back with --table.`,
    },
  };
}
