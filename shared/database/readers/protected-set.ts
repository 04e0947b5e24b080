import { z } from "zod";
import type { KubeObject } from "../../kube/kube-client.ts";
import { readAnnotation } from "../../kube/read-annotation.ts";
import type { SecretRef } from "../../kube/secret-ref.ts";
import { LAST_SEEN, OPERATION, SCALED_DOWN } from "../../resources/annotations.ts";
import type { BackupPolicy } from "../../resources/policy/backup-policy.ts";
import { type Connection, connectionSchema } from "../../resources/policy/connection.ts";
import type { Container, KeySelector, StatefulSet } from "../../resources/workloads.ts";
import type { Database, DatabaseStatus, Replicated } from "../database.ts";
import { logHeldOf } from "../log-held.ts";
import { holdFrom, isPostgresProtected, POLICY_TERMS, storagesFrom } from "./from-policy.ts";
import { MYSQL_LAYOUT } from "./mysql-container.ts";
import { POSTGRES_LAYOUT } from "./postgres-container.ts";
import { accountsIn, type ServerLayout } from "./server-container.ts";
import { dataFolderProblem, scalingProblem } from "./stateful-set.ts";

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

/** A database in a StatefulSet that Refloat backs up, with what only its Host needs. */
export interface ProtectedSet extends Database {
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
  return held ?? (policy ? policy.spec?.connection : logHeldOf(set)?.connection) ?? {};
}

export function layoutOf({ family }: Pick<Database, "family">): ServerLayout {
  return family === "mysql" ? MYSQL_LAYOUT : POSTGRES_LAYOUT;
}

/** Undefined for a StatefulSet that runs something else. */
export function detectLayout(set: StatefulSet, connection: Connection): ServerLayout | undefined {
  return [MYSQL_LAYOUT, POSTGRES_LAYOUT].find((layout) => layout.container(set, connection));
}

export function serverContainer(database: ProtectedSet, set: StatefulSet = database.source): Container {
  return layoutOf(database).container(set, { ...database.connection, engine: database.family }) as Container;
}

/** Undefined for one that runs something else, and for a PostgreSQL that Refloat only upgrades. */
export function readProtectedSet(
  set: StatefulSet,
  policy?: BackupPolicy,
  replicaSets: StatefulSet[] = [],
): ProtectedSet | undefined {
  const connection = connectionOf(set, policy);
  const layout = detectLayout(set, connection);
  if (!layout || (layout === POSTGRES_LAYOUT && !isPostgresProtected(set, policy))) return undefined;
  const container = layout.container(set, { ...connection, engine: layout.family }) as Container;
  const { apiVersion, kind, metadata } = set;
  const { storages, archive } = storagesFrom(policy);
  const { serviceAccountName, imagePullSecrets } = set.spec.template.spec;
  const sets = [set, ...replicaSets];
  const size = sets.reduce((sum, { spec }) => sum + spec.replicas, 0);
  const found = accountsIn(set, container, layout.accounts);
  const { user = layout.administrator(Object.keys(found)) } = connection;
  const passwords = passwordsOf(found, user, connection);
  const claims = set.spec.volumeClaimTemplates?.map(({ spec }) => spec) ?? [];
  return {
    apiVersion,
    kind,
    metadata,
    family: layout.family,
    source: set,
    terms: { resource: "statefulset", ...POLICY_TERMS, resume: "Scale it up." },
    policy,
    connection,
    replicaSets,
    storages,
    archive: layout === POSTGRES_LAYOUT ? { ...archive, hold: holdFrom(policy, claims) } : archive,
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
      hasPolicy: policy !== undefined,
      unfit: whyUnfit(sets, layout, { ...connection, user }, Object.hasOwn(passwords, user)),
      notInPlace: whyNotInPlace(sets),
    },
  };
}

function passwordsOf(
  found: Record<string, KeySelector>,
  user: string,
  { passwordSecret, accounts }: Connection,
): Record<string, SecretRef> {
  const listed = accounts?.map((account) => [account.user, account.passwordSecret] as const) ?? Object.entries(found);
  const own = passwordSecret ?? new Map([...Object.entries(found), ...listed]).get(user);
  return Object.fromEntries(
    [...listed, ...(own ? [[user, own] as const] : [])].map(([name, secret]) => [
      name,
      { secretName: secret.name, secretKey: secret.key, optional: name !== user },
    ]),
  );
}

function whyUnfit(
  sets: readonly StatefulSet[],
  layout: ServerLayout,
  connection: Connection,
  hasPassword: boolean,
): string | undefined {
  if (new Set(sets.map(({ metadata }) => metadata.name)).size < sets.length)
    return "spec.connection.replicaStatefulSets names a StatefulSet twice, or the database's own. List only the others.";
  const missing = connection.replicaStatefulSets?.find((name) => !sets.some(({ metadata }) => metadata.name === name));
  if (missing) return `There is no StatefulSet ${missing}. Correct spec.connection.replicaStatefulSets.`;
  for (const set of sets) {
    const container = layout.container(set, { ...connection, engine: layout.family });
    const problem =
      container && container.name === (connection.container ?? container.name)
        ? dataFolderProblem(set, container, layout.dataFolder(container, connection))
        : `has no such container. Set spec.connection.container to one of: ${set.spec.template.spec.containers.map(({ name }) => name).join(", ")}.`;
    if (problem) return `StatefulSet ${set.metadata.name} ${problem}`;
  }
  if (hasPassword) return undefined;
  return `No Secret is known to hold the password of ${connection.user}. Set spec.connection.passwordSecret.`;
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
