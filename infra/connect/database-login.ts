import { DATABASE_KINDS, isDatabase } from "../../shared/api/database-view.ts";
import type { Database, Family } from "../../shared/database/database.ts";
import { getDatabase } from "../../shared/database/kinds.ts";
import { Refusal } from "../../shared/errors.ts";
import { type KubeClient, type ObjectName, unlessForbidden } from "../../shared/kube/kube-client.ts";
import { secretReader } from "../../shared/kube/secrets.ts";
import { statefulSetKind } from "../../shared/resources/workloads.ts";
import type { MembersView } from "../../workers/hosts/host.ts";
import { membersOf } from "../../workers/hosts/host-of.ts";
import type { Hosts } from "../../workers/hosts/hosts.ts";

/** How a database's administrator signs in. The names are those that mysql2 and pg take. */
export interface Login {
  host: string;
  port: number;
  user: string;
  password: string;
}

/** The databases of this name, of any kind. */
export async function findDatabases(kube: KubeClient, id: ObjectName): Promise<Database[]> {
  const found = await Promise.all(
    DATABASE_KINDS.map(({ kind }) =>
      getDatabase(kube, { ...id, kind }).catch((error) =>
        kind === statefulSetKind.kind ? unlessForbidden(error) : Promise.reject(error),
      ),
    ),
  );
  return found.filter((database) => database !== undefined).filter(isDatabase);
}

/** The first ready member's login. With none ready it throws the cause, as a passing fault. */
export async function findLogin(kube: KubeClient, hosts: Hosts, database: Database): Promise<Login> {
  const { namespace, name } = database.metadata;
  const view = await membersOf({ kube, hosts }, database);
  const member = view.members.find(({ ready }) => ready);
  if (!member) throw new Error(`${name} is not answering: ${whyDown(view)}`);
  const read = async (secretKey: string): Promise<string> =>
    (await secretReader(kube, namespace)({ secretName: view.secretName, secretKey })) ?? "";
  const { host, port } = member;
  const { password = { secretKey: "root" }, replicated } = view.replicated ?? {};
  if (database.family === "mysql" || replicated)
    return { host, port, user: replicated?.user ?? "root", password: await read(password.secretKey) };
  return { host, port, user: await read("user"), password: await read("password") };
}

/** The one database of this name. `engine` decides where both kinds have one. */
export async function requireDatabase(kube: KubeClient, id: ObjectName, engine?: Family): Promise<Database> {
  const [database, other] = (await findDatabases(kube, id)).filter((found) => !engine || found.family === engine);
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
