import type { Database } from "../../../shared/database/database.ts";
import { readPostgres } from "../../../shared/database/readers/postgres.ts";
import {
  dataFolderProblem,
  podNames,
  scalingProblem,
  tidyPath,
} from "../../../shared/database/readers/stateful-set.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { KubeObject } from "../../../shared/kube/kube-client.ts";
import {
  OPERATION,
  OWN_ALLOW_UPGRADE,
  POSTGRES_VERSION,
  QUEUE_LABEL,
  WAKE,
} from "../../../shared/resources/annotations.ts";
import type { PostgresCluster } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import type { Connection } from "../../../shared/resources/policy/connection.ts";
import type { Container, StatefulSet } from "../../../shared/resources/workloads.ts";
import type { Layout } from "../../agent/protocol/tasks.ts";
import type { PostgresChange, PostgresDatabase } from "../postgres/contract.ts";
import { databaseContainer, findContainer, unfit } from "../postgres/instance.ts";

type PlainDatabase = PostgresDatabase & { replicaSets?: StatefulSet[] };

/** The official image's data folder, up to PostgreSQL 17. */
const USUAL_DATA_FOLDER = "/var/lib/postgresql/data";
/** POSTGRESQL_DATA_DIR is Bitnami's name. */
const DATA_FOLDER_VARIABLES = ["PGDATA", "POSTGRESQL_DATA_DIR"];
/** Inside the data folder, which may be all that its user can write to. PostgreSQL's tools skip names that begin so. */
export const OFFLINE_FOLDER = "pgsql_tmp.refloat";

/** `replicaSets` are the StatefulSets that the policy names as this one's replicas. */
export function readPlain(main: StatefulSet, replicaSets: StatefulSet[], connection?: Connection): PlainDatabase {
  const sets = [main, ...replicaSets];
  const version = Number(main.metadata.annotations?.[POSTGRES_VERSION]) || undefined;
  const current = sets.every(({ metadata, status }) => status?.observedGeneration === metadata.generation);
  const paused = sets.every(({ spec }) => spec.replicas === 0);
  const size = sets.reduce((sum, { spec }) => sum + spec.replicas, 0);
  return {
    ...readPostgres(main as KubeObject as PostgresCluster),
    members: { size, image: findContainer(main, connection ?? {})?.image },
    paused,
    status: { current },
    connection,
    replicaSets,
    allowing: OWN_ALLOW_UPGRADE,
    // A StatefulSet says nothing of its version until an upgrade has recorded it.
    version: version ?? null,
    dataVersion: version,
    shutDown: paused && current && sets.every(({ status }) => !status?.replicas),
    startupInstance: podNames(main, 1)[0],
    sizes: Object.fromEntries(sets.map(({ metadata, spec }) => [metadata.name, spec.replicas])),
  };
}

/** A database's StatefulSets, its own first, and the settings that apply to all of them. */
export function partsOf(database: Database): { sets: [StatefulSet, ...StatefulSet[]]; connection: Connection } {
  const { source, replicaSets = [], connection = {} } = database as PlainDatabase;
  return { sets: [source as StatefulSet, ...replicaSets], connection };
}

export function podLayoutOf(set: StatefulSet, connection: Connection): Layout {
  const home = dataFolderOf(set, databaseContainer(set, connection), connection);
  return { home, offlineDir: `${home}/${OFFLINE_FOLDER}` };
}

export function unfitness(database: Database): string | undefined {
  const { sets, connection } = partsOf(database);
  const missing = connection.replicaStatefulSets?.find((name) => !sets.some((set) => set.metadata.name === name));
  if (missing) return `There is no StatefulSet ${missing}. Correct spec.connection.replicaStatefulSets.`;
  try {
    for (const set of sets) requireFit(set, connection);
    return undefined;
  } catch (error) {
    if (error instanceof Refusal) return error.message;
    throw error;
  }
}

/** Refuses a StatefulSet that could lose its data when stopped, or keep its old image when started. */
function requireFit(set: StatefulSet, connection: Connection): void {
  const { spec } = set;
  if (spec.updateStrategy?.rollingUpdate?.partition) {
    throw unfit(set, "would keep its old image. Set updateStrategy.rollingUpdate.partition to 0.");
  }
  const container = databaseContainer(set, connection);
  const home = dataFolderOf(set, container, connection);
  const problem = scalingProblem(set) ?? dataFolderProblem(set, container, home);
  if (problem) throw unfit(set, problem);
}

function dataFolderOf(set: StatefulSet, { env = [] }: Container, { dataFolder }: Connection): string {
  const variable = env.find(({ name }) => DATA_FOLDER_VARIABLES.includes(name));
  const path = dataFolder ?? (variable ? (variable.value ?? "") : USUAL_DATA_FOLDER);
  if (path.startsWith("/") && !path.includes("$(")) return tidyPath(path);
  throw unfit(set, `does not plainly name its data folder. Set spec.connection.dataFolder to its absolute path.`);
}

/** A merge patch for one of a database's StatefulSets. */
export function patchFor(set: StatefulSet, isMain: boolean, connection: Connection, change: PostgresChange): object {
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
