import type { KubeClient } from "../../kube/kube-client.ts";
import { type PostgresCluster, postgresClusterKind } from "../../resources/crunchy/postgres-cluster.ts";
import type { PxcCluster } from "../../resources/percona/pxc-cluster.ts";
import { statefulSetKind } from "../../resources/workloads.ts";
import type { Database } from "../database.ts";
import type { ProtectedSet } from "../readers/protected-set.ts";
import { defineCluster } from "./postgres-cluster.ts";
import { defineSet } from "./protected-set.ts";
import { definePxc } from "./pxc.ts";
import { type Definition, definitionSchema } from "./schema.ts";

/** It travels to a task in one environment variable, which Linux limits to 128 KiB. */
const LONGEST_STORED = 64 * 1024;

export async function definitionOf(kube: KubeClient, database: Database): Promise<Definition> {
  const parts =
    database.kind === statefulSetKind.kind
      ? await defineSet(kube, database as ProtectedSet)
      : database.kind === postgresClusterKind.kind
        ? defineCluster(database.source as PostgresCluster)
        : definePxc(database.source as PxcCluster);
  return definitionSchema.parse(JSON.parse(JSON.stringify({ kind: database.kind, ...parts })));
}

/** As JSON. A backup goes without one that is too long, and a clone then needs the database itself. */
export async function storedDefinition(kube: KubeClient, database: Database): Promise<string | undefined> {
  const text = JSON.stringify(await definitionOf(kube, database));
  return Buffer.byteLength(JSON.stringify(text)) <= LONGEST_STORED ? text : undefined;
}
