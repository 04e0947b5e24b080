import type { KubeClient } from "../../kube/kube-client.ts";
import type { PxcCluster } from "../../resources/percona/pxc-cluster.ts";
import type { Database } from "../database.ts";
import type { MysqlSet } from "../readers/mysql-set.ts";
import { defineMysqlSet } from "./mysql-set.ts";
import { definePxc } from "./pxc.ts";
import { type Definition, definitionSchema } from "./schema.ts";

/** It travels to a task in one environment variable, which Linux limits to 128 KiB. */
const LONGEST_STORED = 64 * 1024;

export async function definitionOf(kube: KubeClient, database: Database): Promise<Definition> {
  const parts = database.replicated
    ? await defineMysqlSet(kube, database as MysqlSet)
    : definePxc(database.source as PxcCluster);
  return definitionSchema.parse(JSON.parse(JSON.stringify({ kind: database.kind, ...parts })));
}

/** As JSON. A backup goes without one that is too long, and a clone then needs the database itself. */
export async function storedDefinition(kube: KubeClient, database: Database): Promise<string | undefined> {
  const text = JSON.stringify(await definitionOf(kube, database));
  return Buffer.byteLength(JSON.stringify(text)) <= LONGEST_STORED ? text : undefined;
}
