import { z } from "zod";
import type { KubeObject } from "../../kube/kube-client.ts";
import { readAnnotation } from "../../kube/read-annotation.ts";
import type { SecretRef } from "../../kube/secret-ref.ts";
import { LAST_SEEN, OPERATION, SCALED_DOWN } from "../../resources/annotations.ts";
import type { BackupPolicy } from "../../resources/policy/backup-policy.ts";
import { type Connection, connectionSchema } from "../../resources/policy/connection.ts";
import type { Container, StatefulSet } from "../../resources/workloads.ts";
import {
  type Database,
  type DatabaseStatus,
  type Replicated,
  SHORTEST_INTERVAL_SECONDS,
  type Terms,
} from "../database.ts";
import { accountsIn, mysqlContainer, mysqlDataFolder } from "./mysql-container.ts";
import { dataFolderProblem, scalingProblem } from "./stateful-set.ts";

const DEFAULT_INTERVAL_SECONDS = 10;
const TERMS: Terms = {
  resource: "statefulset",
  storages: "the BackupPolicy's spec.storages",
  archive: "the BackupPolicy's spec.archive",
  resume: "Scale it up.",
};

/** By StatefulSet, how many pods it has, and the first one's number where that is set. */
const sizesSchema = z.record(z.string(), z.object({ replicas: z.number(), start: z.number().optional() }));
export type Sizes = z.infer<typeof sizesSchema>;

/* The uid in each record keeps a copied manifest from inheriting another database's. */

export const lastSeenSchema = z.object({
  uid: z.string(),
  /** The pod that took the writes. */
  primary: z.string().optional(),
  version: z.string().optional(),
  sizes: sizesSchema.optional(),
});
export type LastSeen = z.infer<typeof lastSeenSchema>;

const scaledDownSchema = z.object({
  uid: z.string(),
  sizes: sizesSchema,
  /** The uids of the pods that ran then. A later pod meets the guard, and never opens the files. */
  pods: z.array(z.string()),
  /** The restore goes on with these, even if the policy is changed or deleted. */
  connection: connectionSchema,
});
export type ScaledDown = z.infer<typeof scaledDownSchema>;

/** A MySQL or MariaDB in a StatefulSet, with what only its Host needs. */
export interface MysqlSet extends Database {
  source: StatefulSet;
  replicated: Replicated;
  policy?: BackupPolicy;
  connection: Connection;
  /** Those that the policy names as replicas, as far as they were read and exist. */
  replicaSets: StatefulSet[];
}

export function lastSeenOf(set: KubeObject): Partial<LastSeen> {
  const seen = readAnnotation(set, LAST_SEEN, lastSeenSchema);
  return seen?.uid === set.metadata.uid ? seen : {};
}

export function scaledDownOf(set: KubeObject): ScaledDown | undefined {
  const record = readAnnotation(set, SCALED_DOWN, scaledDownSchema);
  return record?.uid === set.metadata.uid ? record : undefined;
}

export function connectionOf(set: KubeObject, policy: BackupPolicy | undefined): Connection {
  const held = set.metadata.annotations?.[OPERATION] ? scaledDownOf(set)?.connection : undefined;
  return held ?? policy?.spec?.connection ?? {};
}

/** Undefined for a StatefulSet that runs something else. */
export function readMysqlSet(
  set: StatefulSet,
  policy?: BackupPolicy,
  replicaSets: StatefulSet[] = [],
): MysqlSet | undefined {
  const connection = connectionOf(set, policy);
  const container = mysqlContainer(set, connection);
  if (!container) return undefined;
  const { apiVersion, kind, metadata } = set;
  const { storages = {}, archive } = policy?.spec ?? {};
  const { serviceAccountName, imagePullSecrets } = set.spec.template.spec;
  const sets = [set, ...replicaSets];
  const size = sets.reduce((sum, { spec }) => sum + spec.replicas, 0);
  const { user = "root" } = connection;
  const passwords = passwordsOf(set, container, connection);
  const [only, another] = Object.keys(storages);
  return {
    apiVersion,
    kind,
    metadata,
    family: "mysql",
    source: set,
    terms: TERMS,
    policy,
    connection,
    replicaSets,
    storages,
    archive: {
      enabled: archive !== undefined && archive.enabled !== false,
      storageName: archive && (archive.storageName ?? (another ? undefined : only)),
      intervalSeconds: Math.max(SHORTEST_INTERVAL_SECONDS, archive?.intervalSeconds || DEFAULT_INTERVAL_SECONDS),
      resources: archive?.resources,
    },
    schedules: [],
    backups: { limits: {}, recorded: { image: container.image } },
    passwords,
    taskPod: { serviceAccountName, imagePullSecrets },
    members: { size, image: container.image },
    paused: size === 0,
    leaving: metadata.deletionTimestamp !== undefined,
    status: statusOf(sets, size),
    replicated: {
      user,
      unfit: whyUnfit(sets, connection, Object.hasOwn(passwords, user)),
      notInPlace: whyNotInPlace(sets),
    },
  };
}

function passwordsOf(set: StatefulSet, container: Container, connection: Connection): Record<string, SecretRef> {
  const { user = "root", passwordSecret, accounts } = connection;
  const found = accountsIn(set, container);
  const listed = accounts?.map((account) => [account.user, account.passwordSecret] as const) ?? Object.entries(found);
  const own = passwordSecret ?? new Map([...Object.entries(found), ...listed]).get(user);
  return Object.fromEntries(
    [...listed, ...(own ? [[user, own] as const] : [])].map(([name, secret]) => [
      name,
      { secretName: secret.name, secretKey: secret.key, optional: name !== user },
    ]),
  );
}

function whyUnfit(sets: readonly StatefulSet[], connection: Connection, hasPassword: boolean): string | undefined {
  if (new Set(sets.map(({ metadata }) => metadata.name)).size < sets.length)
    return "spec.connection.replicaStatefulSets names a StatefulSet twice, or the database's own. List only the others.";
  const missing = connection.replicaStatefulSets?.find((name) => !sets.some(({ metadata }) => metadata.name === name));
  if (missing) return `There is no StatefulSet ${missing}. Correct spec.connection.replicaStatefulSets.`;
  for (const set of sets) {
    const container = mysqlContainer(set, connection);
    const problem =
      container && container.name === (connection.container ?? container.name)
        ? dataFolderProblem(set, container, mysqlDataFolder(container, connection))
        : `has no such container. Set spec.connection.container to one of: ${set.spec.template.spec.containers.map(({ name }) => name).join(", ")}.`;
    if (problem) return `StatefulSet ${set.metadata.name} ${problem}`;
  }
  if (hasPassword) return undefined;
  return `No Secret is known to hold the password of ${connection.user ?? "root"}. Set spec.connection.passwordSecret.`;
}

function whyNotInPlace(sets: readonly StatefulSet[]): string | undefined {
  const main = sets[0]?.metadata.name;
  for (const set of sets) {
    const { name, ownerReferences } = set.metadata;
    const owner = ownerReferences?.find(({ controller }) => controller);
    if (owner)
      return `${owner.kind} ${owner.name} runs StatefulSet ${name}, and its operator would undo a restore in place. Bring tables back with --table, or make a new database with \`refloat clone ${main} NEW\`.`;
    const problem = scalingProblem(set);
    if (problem) return `StatefulSet ${name} ${problem}`;
  }
  return undefined;
}

function statusOf(sets: readonly StatefulSet[], size: number): DatabaseStatus {
  const readyMembers = sets.reduce((sum, { status }) => sum + (status?.readyReplicas ?? 0), 0);
  const stopped = sets.some(({ status }) => status?.replicas) ? "stopping" : "paused";
  const state = size === 0 ? stopped : readyMembers >= size ? "ready" : "initializing";
  return {
    state,
    membersState: state,
    readyMembers,
    current: sets.every(({ metadata, status }) => status?.observedGeneration === metadata.generation),
    version: lastSeenOf(sets[0] as StatefulSet).version,
  };
}
