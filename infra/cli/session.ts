import type { KubeConfig } from "@kubernetes/client-node";
import { DATABASE_KINDS, selectorFor } from "../../shared/api/database-view.ts";
import type { Database } from "../../shared/database/database.ts";
import {
  getDatabase,
  namedDatabase,
  PROTECTABLE_KINDS,
  protectedBy,
  readDatabase,
  refOf,
} from "../../shared/database/kinds.ts";
import { notProtected } from "../../shared/database/lookup.ts";
import { findPolicy, policyAmong } from "../../shared/database/policy.ts";
import { detectLayout } from "../../shared/database/readers/protected-set.ts";
import { Refusal } from "../../shared/errors.ts";
import { connectContext } from "../../shared/kube/connect.ts";
import { type Kind, type KubeClient, type KubeObject, unlessForbidden } from "../../shared/kube/kube-client.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { isTemplate } from "../../shared/resources/fleet/resource-binding.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { type StatefulSet, statefulSetKind } from "../../shared/resources/workloads.ts";
import { shellQuote } from "../stack/env-file.ts";
import { badUsage } from "./program/exit-codes.ts";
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

/** Reads `NAME` or `KIND/NAME`, with the kind as kubectl takes it. */
export function parseDatabase(text: string): { kinds: readonly Kind[]; name: string } {
  const [word = "", name] = text.split(/\/(.*)/);
  if (name === undefined) return { kinds: PROTECTABLE_KINDS, name: text };
  if (/^(sts|statefulsets?(\.apps)?)$/i.test(word)) return { kinds: [statefulSetKind], name };
  if (/^(pxcs?|perconaxtradbclusters?(\.pxc\.percona\.com)?)$/i.test(word)) return { kinds: [pxcClusterKind], name };
  if (/^(postgresclusters?(\.postgres-operator\.crunchydata\.com)?)$/i.test(word))
    return { kinds: [postgresClusterKind], name };
  throw badUsage(
    `"${word}" is no kind of database that Refloat backs up. Write statefulset/NAME, postgrescluster/NAME or pxc/NAME.`,
  );
}

/** The database of that name, if there is one. Only a Percona cluster counts without a BackupPolicy. */
export async function findBackedUp({ kube, namespace }: Session, text: string): Promise<Database | undefined> {
  const { kinds, name } = parseDatabase(text);
  const reading = kinds.includes(pxcClusterKind) ? getDatabase(kube, namedDatabase({ namespace, name })) : undefined;
  const cluster = await reading?.catch(unlessForbidden);
  const policies = await Promise.all(
    kinds
      .filter((kind) => kind !== pxcClusterKind)
      .map(({ kind }) => findPolicy(kube, { kind, namespace, name }).catch(unlessForbidden)),
  );
  const [found, other] = [
    cluster ?? [],
    await protectedBy(
      kube,
      policies.filter((policy) => policy !== undefined),
    ),
  ].flat();
  if (found && other)
    throw badUsage(
      `Two databases are named ${name}. Write ${found.terms.resource}/${name} or ${other.terms.resource}/${name}.`,
    );
  // Where none is found, a missing right is the likelier cause, and is reported.
  return found ?? reading;
}

export async function requireBackedUp(session: Session, text: string): Promise<Database> {
  const database = await findBackedUp(session, text);
  if (database) return database;
  const { kinds, name } = parseDatabase(text);

  throw await notFound(session, kinds, name);
}

/** Every database in the session's scope. Whoever may not list StatefulSets still sees the others. */
export async function listDatabases(session: Session): Promise<Database[]> {
  const [clusters, policies] = await Promise.all([
    listAll(
      session,
      DATABASE_KINDS.filter((kind) => kind !== statefulSetKind),
    ),
    listAll(session, [backupPolicyKind]),
  ]);
  const ofSets = policies.filter(({ spec }) => spec?.targetRef.kind === statefulSetKind.kind);
  const sets = await protectedBy(session.kube, ofSets).catch(unlessForbidden);
  return [...clusters.map((cluster) => readDatabase(cluster, policyAmong(policies, refOf(cluster)))), ...(sets ?? [])];
}

/** Names the objects that do exist, where the user may list them. */
export async function notFound(
  session: Session,
  kinds: readonly Kind[],
  name: string,
  { unprotected = false } = {},
): Promise<Refusal> {
  const { kube, namespace } = session;
  for (const kind of kinds.filter((one) => one !== pxcClusterKind)) {
    const object = await kube.get(kind, { namespace, name }).catch(() => undefined);
    if (!object || (kind === statefulSetKind && !detectLayout(object as StatefulSet, {}))) continue;
    const database = readDatabase(object);
    return notProtected(
      database,
      `\`${session.command("protect", `${database.terms.resource}/${name}`, "--storage", "URL")}\``,
    );
  }
  const lists = await Promise.all(
    kinds.map((kind) =>
      kube
        .list(kind, { namespace, labelSelector: unprotected ? undefined : selectorFor(kind) })
        .catch((): KubeObject[] => []),
    ),
  );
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
