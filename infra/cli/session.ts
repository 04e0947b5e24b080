import type { KubeConfig } from "@kubernetes/client-node";
import type { Database } from "../../shared/database/database.ts";
import { getDatabase } from "../../shared/database/kinds.ts";
import { Refusal } from "../../shared/errors.ts";
import { connectContext } from "../../shared/kube/connect.ts";
import type { Kind, KubeClient, KubeObject } from "../../shared/kube/kube-client.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { isTemplate } from "../../shared/resources/fleet/resource-binding.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { shellQuote } from "../stack/env-file.ts";
import { commandName } from "./program/invocation.ts";
import type { OutputOptions } from "./terminal/output.ts";

export interface KubeOptions extends OutputOptions {
  namespace?: string;
  allNamespaces?: boolean;
  context?: string;
  kubeconfig?: string;
}

/** The API server and the namespace that one command works on, with the user's own rights. */
export interface Session {
  kube: KubeClient;
  /** For what is not plain HTTP, such as a port-forward. */
  config: KubeConfig;
  server: string;
  namespace: string;
  /** What to list: the namespace, or with -A all of them. */
  scope: { namespace?: string };
  /** A command for the user to paste, which goes to the same place. */
  command(...words: string[]): string;
}

export function openSession(options: KubeOptions): Session {
  const { kube, config, server, ...context } = connectContext(options.kubeconfig, options.context);
  const namespace = options.namespace ?? context.namespace;
  const place = Object.entries({
    "-n": options.namespace,
    "--context": options.context,
    "--kubeconfig": options.kubeconfig,
  });
  const flags = place.flatMap(([flag, value]) => (value ? [flag, value] : []));
  return {
    kube,
    config,
    server,
    namespace,
    scope: options.allNamespaces ? {} : { namespace },
    command: (...words) => [commandName(), ...[...words, ...flags].map(shellQuote)].join(" "),
  };
}

export async function requireMysql(session: Session, name: string): Promise<Database> {
  const cluster = await getDatabase(session.kube, { namespace: session.namespace, name });
  if (cluster) return cluster;
  if (await session.kube.get(postgresClusterKind, { namespace: session.namespace, name }).catch(() => undefined)) {
    const why = "Refloat upgrades PostgreSQL, and backs up and restores MySQL and MariaDB.";
    throw new Refusal("WrongEngine", `${name} is a PostgresCluster. ${why}`);
  }
  throw await notFound(session, [pxcClusterKind], name);
}

/** Names the objects that do exist, where the user may list them. */
export async function notFound({ kube, namespace }: Session, kinds: readonly Kind[], name: string): Promise<Refusal> {
  const lists = await Promise.all(kinds.map((kind) => kube.list(kind, { namespace }).catch((): KubeObject[] => [])));
  const known = lists.flat().map(({ metadata }) => metadata.name);
  const mend = known.length > 0 ? `It has: ${known.slice(0, 10).join(", ")}.` : "Choose another namespace with -n.";
  const what = kinds.map(({ kind }) => kind).join(" or ");
  return new Refusal("ClusterNotFound", `There is no ${what} "${name}" in namespace ${namespace}. ${mend}`);
}

export async function listAll<T extends KubeObject>(session: Session, kinds: readonly Kind<T>[]): Promise<T[]> {
  return (await Promise.all(kinds.map((kind) => session.kube.list(kind, session.scope))))
    .flat()
    .filter((one) => !isTemplate(one));
}
