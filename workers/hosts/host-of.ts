import type { Database } from "../../shared/database/database.ts";
import { type DatabaseRef, isBackedUp } from "../../shared/database/kinds.ts";
import type { ProtectedCluster } from "../../shared/database/readers/postgres.ts";
import type { ProtectedSet } from "../../shared/database/readers/protected-set.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import type { Services } from "../runtime/run.ts";
import { clusterHost } from "./crunchy/cluster-host.ts";
import type { Host, MembersView } from "./host.ts";
import type { Hosts } from "./hosts.ts";
import { postgresHostOf } from "./postgres-host-of.ts";
import { pxcHost } from "./pxc/pxc-host.ts";
import { setHost } from "./statefulset/set-host.ts";

/** A database's Host. It writes through the run's client, which may leave another controller's objects alone. */
export function hostOf({ kube, hosts }: Pick<Services, "kube" | "hosts">, database: Database): Host {
  if (database.kind === postgresClusterKind.kind)
    return clusterHost(kube, postgresHostOf({ kube, hosts }), database as ProtectedCluster);
  return database.replicated ? setHost(kube, database as ProtectedSet) : pxcHost(kube, hosts.pxc, database);
}

/** The members of a database of either family. */
export function membersOf(services: Pick<Services, "kube" | "hosts">, database: Database): Promise<MembersView> {
  return isBackedUp(database)
    ? hostOf(services, database).members()
    : postgresHostOf(services, database.kind).members(database);
}

/** Whether Refloat may keep its records on a database's object. */
export function keepsRecordsOn(hosts: Hosts, { kind }: DatabaseRef, database: Database | undefined): boolean {
  return ownsStatusOf(hosts, kind) || database?.replicated !== undefined;
}

/** Whether Refloat is the controller that writes the status of this kind. */
export function ownsStatusOf(hosts: Hosts, kind: string): boolean {
  return kind === pxcClusterKind.kind || (kind === postgresClusterKind.kind && hosts.crunchyStandIn !== undefined);
}

/** Refloat's own conditions go first on a Percona cluster, since tools read the last entry there as the state. */
export function withOwnConditions<T>({ kind }: Database, others: T[], own: T[]): T[] {
  return kind === pxcClusterKind.kind ? [...own, ...others] : [...others, ...own];
}
