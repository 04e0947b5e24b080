import { Refusal } from "../errors.ts";
import type { KubeClient, KubeObject } from "../kube/kube-client.ts";
import { secretRefsIn } from "../kube/secret-ref.ts";
import { secretReader } from "../kube/secrets.ts";
import type { DatabaseIdentity } from "../repository/manifest-schema.ts";
import type { StorageSpec } from "../resources/policy/storage-spec.ts";
import type { Storage } from "../storage/object-store.ts";
import { storageFromSpec } from "../storage/storage-from-spec.ts";
import type { Database } from "./database.ts";
import { getDatabase, listBackedUp } from "./kinds.ts";

/** The database that an operation's `spec.pxcCluster` names. */
export async function requireNamedDatabase(
  kube: KubeClient,
  namespace: string,
  name: string | undefined,
): Promise<Database> {
  if (!name)
    throw new Refusal("ClusterNotNamed", "spec.pxcCluster is empty. Set it to the name of a PerconaXtraDBCluster.");
  const database = await getDatabase(kube, { namespace, name });
  if (database) return database;
  const known = (await listBackedUp(kube, namespace)).map(({ metadata }) => metadata.name);
  throw new Refusal(
    "ClusterNotFound",
    `PerconaXtraDBCluster "${name}" was not found in namespace ${namespace}. ${chooseFrom(known, "spec.pxcCluster")}`,
  );
}

/** One of a database's storages. `field` is where its name was given. */
export function findStorage(database: Database, name: string | undefined, field: string): StorageSpec {
  const storages = database.storages;
  const spec = name && Object.hasOwn(storages, name) ? storages[name] : undefined;
  if (spec) return spec;
  const problem = name
    ? `Storage "${name}" was not found in spec.backup.storages of cluster ${database.metadata.name}.`
    : `${field} is empty.`;
  throw new Refusal("StorageNotFound", `${problem} ${chooseFrom(Object.keys(storages), field)}`);
}

export function remoteStorage(
  database: Database,
  name: string | undefined,
  field: string,
): ReturnType<typeof storageFromSpec> {
  return storageFromSpec(findStorage(database, name, field), `spec.backup.storages.${name}`);
}

/** Where the database's binlogs are, or were before `pitr.enabled` was turned off. */
export function archiveStorage(database: Database): Storage {
  return remoteStorage(database, database.archive.storageName, "spec.backup.pitr.storageName");
}

export function identityOf({ metadata: { namespace, name, uid } }: KubeObject): DatabaseIdentity {
  return { namespace, name, uid };
}

/** Throws the Refusal for the first Secret or key that a task would find missing. */
export async function checkSecrets(kube: KubeClient, namespace: string, input: unknown): Promise<void> {
  const read = secretReader(kube, namespace);
  for (const ref of secretRefsIn(input)) await read(ref);
}

function chooseFrom(names: string[], field: string): string {
  return names.length > 0
    ? `Create it, or set ${field} to one of: ${names.slice(0, 10).join(", ")}.`
    : "Create it first.";
}
