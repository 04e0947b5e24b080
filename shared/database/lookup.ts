import { Refusal } from "../errors.ts";
import { abridged } from "../format.ts";
import type { KubeClient, KubeObject } from "../kube/kube-client.ts";
import { secretRefsIn } from "../kube/secret-ref.ts";
import { secretReader } from "../kube/secrets.ts";
import type { DatabaseIdentity } from "../repository/manifest-schema.ts";
import { targeting } from "../resources/operations/operation-kinds.ts";
import type { StorageSpec } from "../resources/policy/storage-spec.ts";
import type { TargetRef } from "../resources/target-ref.ts";
import type { Storage } from "../storage/object-store.ts";
import { storageFromSpec } from "../storage/storage-from-spec.ts";
import type { Database } from "./database.ts";
import { getDatabase, isBackedUp, listBackedUp, PROTECTABLE_KINDS, refOf } from "./kinds.ts";

/** The database that an operation names. */
export async function requireNamedDatabase(
  kube: KubeClient,
  namespace: string,
  target: TargetRef | undefined,
): Promise<Database> {
  if (!target?.name) {
    const mend = "Set it to the name of a PerconaXtraDBCluster, or in Refloat's own kinds, set spec.targetRef.";
    throw new Refusal("ClusterNotNamed", `spec.pxcCluster is empty. ${mend}`);
  }
  const { kind, name } = target;
  const kinds = PROTECTABLE_KINDS.map((one) => one.kind);
  if (!kinds.includes(kind))
    throw new Refusal(
      "UnsupportedTarget",
      `spec.targetRef.kind is "${abridged(kind)}". Set it to one of: ${kinds.join(", ")}.`,
    );
  const database = await getDatabase(kube, { kind, namespace, name });
  if (database && isBackedUp(database) && database.replicated?.hasPolicy !== false) return database;
  if (database)
    throw notProtected(
      database,
      `\`refloat protect ${database.terms.resource}/${name} -n ${namespace} --storage URL\``,
    );
  const all = await listBackedUp(kube, namespace);
  const known = all.filter((one) => one.kind === kind).map(({ metadata }) => metadata.name);
  const namesake = all.find(({ metadata }) => metadata.name === name);
  const field = "pxcCluster" in targeting(target) ? "spec.pxcCluster" : "spec.targetRef.name";
  throw new Refusal(
    "ClusterNotFound",
    `${kind} "${name}" was not found in namespace ${namespace}. ${namesake ? `For the ${namesake.kind} of that name, write spec.targetRef: {kind: ${namesake.kind}, name: ${name}}.` : chooseFrom(known, field)}`,
  );
}

export function notProtected({ kind, metadata, family }: Database, command: string): Refusal {
  const lack =
    family === "mysql"
      ? "has no BackupPolicy, so Refloat leaves it alone"
      : "has no BackupPolicy with spec.storages, so Refloat does not back it up";
  return new Refusal("NotProtected", `${kind} ${metadata.name} ${lack}. Run ${command}.`);
}

/** One of a database's storages. `field` is where its name was given. */
export function findStorage(database: Database, name: string | undefined, field: string): StorageSpec {
  const storages = database.storages;
  const spec = name && Object.hasOwn(storages, name) ? storages[name] : undefined;
  if (spec) return spec;
  const problem = name
    ? `Storage "${name}" was not found in ${database.terms.storages} of cluster ${database.metadata.name}.`
    : `${field} is empty.`;
  throw new Refusal("StorageNotFound", `${problem} ${chooseFrom(Object.keys(storages), field)}`);
}

export function remoteStorage(
  database: Database,
  name: string | undefined,
  field: string,
): ReturnType<typeof storageFromSpec> {
  return storageFromSpec(findStorage(database, name, field), `${database.terms.storages}.${name}`);
}

/** Where the database's binlogs are, or were before its archive was turned off. */
export function archiveStorage(database: Database): Storage {
  return remoteStorage(database, database.archive.storageName, `${database.terms.archive}.storageName`);
}

export function identityOf({ metadata: { namespace, name, uid } }: KubeObject): DatabaseIdentity {
  return { namespace, name, uid };
}

/** A task gets each in an environment variable, which Linux limits to 128 KiB. */
export const LONGEST_SECRET = 127 * 1024;

/** Throws the Refusal for the first Secret or key that a task would find missing. */
export async function checkSecrets(kube: KubeClient, namespace: string, input: unknown): Promise<void> {
  const read = secretReader(kube, namespace);
  for (const ref of secretRefsIn(input)) {
    if (Buffer.byteLength((await read(ref)) ?? "") > LONGEST_SECRET)
      throw new Refusal(
        "SecretInvalid",
        `Key "${ref.secretKey}" of Secret "${ref.secretName}" is over 127 KiB, and no task could start with it. Keep only what the storage needs in it.`,
      );
  }
}

function chooseFrom(names: string[], field: string): string {
  return names.length > 0
    ? `Create it, or set ${field} to one of: ${names.slice(0, 10).join(", ")}.`
    : "Create it first.";
}

/** Call before a restore that replaces all of a database's files. */
export function refuseInPlace({ replicated }: Database): void {
  if (replicated?.notInPlace) throw new Refusal("NotRestorableInPlace", replicated.notInPlace);
}

/** The kind that a manifest records. Readers take a backup without one for a Percona cluster's. */
export function storedKind(database: Database): string | undefined {
  const target = targeting(refOf(database));
  return "targetRef" in target ? target.targetRef.kind : undefined;
}
