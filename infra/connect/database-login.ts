import { Refusal } from "../../shared/errors.ts";
import type { KubeClient, ObjectName } from "../../shared/kube/kube-client.ts";
import { secretReader } from "../../shared/kube/secrets.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import type { Database, MembersView, Platform } from "../../workers/platform/platform.ts";

export type Engine = Database["engine"];

/** How a database's administrator signs in. The names are those that mysql2 and pg take. */
export interface Login {
  host: string;
  port: number;
  user: string;
  password: string;
}

/** The PerconaXtraDBCluster and the PostgresCluster of this name, where they exist. */
export async function findDatabases(kube: KubeClient, id: ObjectName): Promise<Database[]> {
  const [mysql, postgres] = await Promise.all([kube.get(pxcClusterKind, id), kube.get(postgresClusterKind, id)]);
  const found: Database[] = [];
  if (mysql) found.push({ engine: "mysql", cluster: mysql });
  if (postgres) found.push({ engine: "postgres", cluster: postgres });
  return found;
}

export function observe(platform: Platform, database: Database): Promise<MembersView> {
  return database.engine === "mysql"
    ? platform.mysql.observe(database.cluster)
    : platform.postgres.observe(database.cluster);
}

export function reportsReady({ engine, cluster }: Database): boolean {
  if (engine === "mysql") return cluster.status?.state === "ready";
  return cluster.status?.instances?.some(({ readyReplicas }) => Number(readyReplicas) > 0) ?? false;
}

/** The first ready member's login. With none ready it throws the cause, as a passing fault. */
export async function findLogin(kube: KubeClient, platform: Platform, database: Database): Promise<Login> {
  const { namespace, name } = database.cluster.metadata;
  const view = await observe(platform, database);
  const member = view.members.find(({ ready }) => ready);
  if (!member) throw new Error(`${name} is not answering: ${whyDown(view)}`);
  const read = async (secretKey: string): Promise<string> =>
    (await secretReader(kube, namespace)({ secretName: view.secretName, secretKey })) ?? "";
  const { host, port } = member;
  if (database.engine === "mysql") return { host, port, user: "root", password: await read("root") };
  return { host, port, user: await read("user"), password: await read("password") };
}

/** The one database of this name. `engine` decides where both kinds have one. */
export async function requireDatabase(kube: KubeClient, id: ObjectName, engine?: Engine): Promise<Database> {
  const [database, other] = (await findDatabases(kube, id)).filter((found) => !engine || found.engine === engine);
  const where = `"${id.name}" in namespace ${id.namespace}`;
  if (other) {
    throw new Refusal("AmbiguousName", `Two databases are named ${where}. Add --engine mysql or --engine postgres.`);
  }
  if (database) return database;
  const mend = `\`kubectl get pxc,postgresclusters -n ${id.namespace}\` lists those that exist.`;
  throw new Refusal("ClusterNotFound", `There is no ${engine ? `${engine} ` : ""}database ${where}. ${mend}`);
}

function whyDown({ wanted, members }: MembersView): string {
  if (wanted === 0) return "its spec has stopped it (`pause` or `shutdown`).";
  return members.find(({ problem }) => problem)?.problem ?? "its server has not started yet.";
}
