import { posix } from "node:path";
import { Refusal } from "../../../shared/errors.ts";
import { OPERATION, POSTGRES_VERSION, QUEUE_LABEL, WAKE } from "../../../shared/resources/annotations.ts";
import type { Connection } from "../../../shared/resources/policy/connection.ts";
import type { Container, StatefulSet } from "../../../shared/resources/workloads.ts";
import type { Layout } from "../../agent/upgrade/pod/layout.ts";
import type { PostgresTarget, TargetChange } from "../postgres/contract.ts";

/** The official image's, up to 17. */
const USUAL_DATA_FOLDER = "/var/lib/postgresql/data";
/** The second is Bitnami's. */
const DATA_FOLDER_VARIABLES = ["PGDATA", "POSTGRESQL_DATA_DIR"];
/** Inside the data folder, which may be all that its user can write to. PostgreSQL's tools skip names that begin so. */
const SHELF = "pgsql_tmp.refloat";

/** `replicas` are the StatefulSets that the policy names as this one's. */
export function asTarget(main: StatefulSet, replicas: StatefulSet[], connection: Connection = {}): PostgresTarget {
  const statefulSets = [main, ...replicas];
  const { apiVersion, kind, metadata } = main;
  const postgresVersion = Number(metadata.annotations?.[POSTGRES_VERSION]) || undefined;
  const observed = statefulSets.every((set) => set.status?.observedGeneration === set.metadata.generation);
  return {
    apiVersion,
    kind,
    metadata,
    connection,
    statefulSets,
    spec: {
      shutdown: statefulSets.every(({ spec }) => spec.replicas === 0),
      // A StatefulSet says nothing of its version until an upgrade has, and no version is 0.
      postgresVersion: postgresVersion ?? 0,
      image: findContainer(main, connection)?.image,
      port: connection.port,
    },
    status: {
      observedGeneration: observed ? metadata.generation : undefined,
      postgresVersion,
      instances: statefulSets.map((set) => ({ name: set.metadata.name, replicas: set.status?.replicas })),
      startupInstance: podNames(main, 1)[0],
    },
  };
}

export function podNames({ metadata, spec }: StatefulSet, count = spec.replicas): string[] {
  return Array.from({ length: count }, (_, index) => `${metadata.name}-${(spec.ordinals?.start ?? 0) + index}`);
}

/** The StatefulSet's name, in the name of one of its pods. */
export function setNameOf(pod: string): string {
  return pod.replace(/-\d+$/, "");
}

function findContainer({ spec }: StatefulSet, { container }: Connection): Container | undefined {
  return spec.template.spec.containers.find(({ name }) => container === undefined || name === container);
}

export function databaseContainer(set: StatefulSet, connection: Connection): Container {
  const found = findContainer(set, connection);
  if (found) return found;
  const names = set.spec.template.spec.containers.map(({ name }) => name).join(", ");
  throw unfit(set, `has no container "${connection.container}". Set spec.connection.container to one of: ${names}.`);
}

export function layoutOf(set: StatefulSet, connection: Connection): Layout {
  const home = dataFolderOf(set, databaseContainer(set, connection), connection);
  return { home, shelf: `${home}/${SHELF}` };
}

export function unfitness({ statefulSets, connection = {} }: PostgresTarget): string | undefined {
  if (!statefulSets) return undefined;
  const missing = connection.replicaStatefulSets?.find(
    (name) => !statefulSets.some((set) => set.metadata.name === name),
  );
  if (missing) return `There is no StatefulSet ${missing}. Correct spec.connection.replicaStatefulSets.`;
  try {
    for (const set of statefulSets) requireFit(set, connection);
    return undefined;
  } catch (error) {
    if (error instanceof Refusal) return error.message;
    throw error;
  }
}

/** Refuses a StatefulSet that could lose its data when stopped, or keep its old image when started. */
function requireFit(set: StatefulSet, connection: Connection): void {
  const { spec } = set;
  if (spec.persistentVolumeClaimRetentionPolicy?.whenScaled === "Delete") {
    throw unfit(
      set,
      "deletes its volumes when stopped. Set persistentVolumeClaimRetentionPolicy.whenScaled to Retain.",
    );
  }
  if (spec.updateStrategy?.rollingUpdate?.partition) {
    throw unfit(set, "would keep its old image. Set updateStrategy.rollingUpdate.partition to 0.");
  }
  const container = databaseContainer(set, connection);
  const home = dataFolderOf(set, container, connection);
  const mounts = (container.volumeMounts ?? []).map(({ name, mountPath }) => ({ name, path: tidyPath(mountPath) }));
  const inside = mounts.find(({ path }) => path.startsWith(`${home}/`));
  if (inside) throw unfit(set, `mounts ${inside.path} inside its data folder. Mount it elsewhere, and link to it.`);
  const [holder] = mounts
    .filter(({ path }) => `${home}/`.startsWith(`${path}/`))
    .sort((a, b) => b.path.length - a.path.length);
  const lasts =
    spec.volumeClaimTemplates?.some(({ metadata }) => metadata?.name === holder?.name) ||
    spec.template.spec.volumes?.some((it) => it.name === holder?.name && (it.persistentVolumeClaim ?? it.hostPath));
  if (!holder || !lasts) {
    throw unfit(set, `has no persistent volume at ${home}. Set spec.connection.dataFolder to its data folder.`);
  }
}

function dataFolderOf(set: StatefulSet, { env = [] }: Container, { dataFolder }: Connection): string {
  const variable = env.find(({ name }) => DATA_FOLDER_VARIABLES.includes(name));
  const path = dataFolder ?? (variable ? (variable.value ?? "") : USUAL_DATA_FOLDER);
  if (path.startsWith("/") && !path.includes("$(")) return tidyPath(path);
  throw unfit(set, `does not plainly name its data folder. Set spec.connection.dataFolder to its absolute path.`);
}

function tidyPath(path: string): string {
  return posix.normalize(path).replace(/\/$/, "");
}

/** A merge patch for one of a target's StatefulSets. */
export function patchFor(set: StatefulSet, isMain: boolean, connection: Connection, change: TargetChange): object {
  const { shutdown, postgresVersion, image, sizes } = change;
  const operation = change.annotations[OPERATION];
  // The primary starts alone: a replica can do nothing until it has the new version's data.
  const started = shutdown === false && isMain && set.spec.replicas === 0 ? 1 : undefined;
  const marks = {
    labels: operation === undefined ? {} : { [QUEUE_LABEL]: operation && "upgrade" },
    annotations: {
      ...change.annotations,
      [WAKE]: operation,
      [POSTGRES_VERSION]: postgresVersion?.toString(),
    },
  };
  return {
    metadata: { resourceVersion: set.metadata.resourceVersion, ...(isMain && marks) },
    spec: {
      replicas: shutdown ? 0 : (sizes?.[set.metadata.name] ?? started),
      template: image ? { spec: withImage(set, connection, image) } : undefined,
    },
  };
}

/** Init containers and sidecars that share the database's image change with it. */
function withImage(set: StatefulSet, connection: Connection, image: string): object | undefined {
  const database = databaseContainer(set, connection);
  if (database.image === image) return undefined;
  const changed = (container: Container): Container => {
    if (container.image !== database.image) return container;
    // The official image's default changes with 18, and it would make an empty database there.
    const pinned = container.env?.some(({ name }) => name === "PGDATA")
      ? []
      : [{ name: "PGDATA", value: dataFolderOf(set, database, connection) }];
    return { ...container, image, env: [...(container.env ?? []), ...pinned] };
  };
  const { containers, initContainers } = set.spec.template.spec;
  return { containers: containers.map(changed), initContainers: initContainers?.map(changed) };
}

function unfit({ metadata }: StatefulSet, problem: string): Refusal {
  return new Refusal("StatefulSetUnfit", `StatefulSet ${metadata.name} ${problem}`);
}
