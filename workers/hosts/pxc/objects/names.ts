import { ADMIN_PORT } from "../../../agent/protocol/member-report.ts";

/* Percona's names and labels, which users' dashboards, policies and volumes rely on. */

export const DATA_DIR = "/var/lib/mysql";
export const DATA_VOLUME = "datadir";
export const MEMBER_CONTAINER = "pxc";
export const MYSQL_PORT = 3306;
export const MEMBER_PORTS = { mysql: MYSQL_PORT, "mysql-admin": ADMIN_PORT, mysqlx: 33060 };
export const PROXYSQL_VOLUME = "proxydata";
export const PROXYSQL_ADMIN_PORT = 6032;
/** HAProxy's metrics. */
export const STATS_PORT = 8404;

export type ProxyName = "haproxy" | "proxysql";
/** A block of the spec that becomes a StatefulSet. */
export type Workload = "pxc" | ProxyName;
export type Component = Workload | "pitr" | "task" | "external-service" | "haproxy-route";

export function workloadName(cluster: string, workload: Workload): string {
  return `${cluster}-${workload}`;
}

/** The name of the StatefulSet, its main Service, its ConfigMap and its PodDisruptionBudget. */
export function membersName(cluster: string): string {
  return workloadName(cluster, "pxc");
}

export function unreadyServiceName(cluster: string): string {
  return `${cluster}-pxc-unready`;
}

export function memberName(cluster: string, ordinal: number): string {
  return `${cluster}-pxc-${ordinal}`;
}

export function dataClaimName(cluster: string, ordinal: number): string {
  return `${DATA_VOLUME}-${memberName(cluster, ordinal)}`;
}

export function internalSecretName(cluster: string): string {
  return `internal-${cluster}`;
}

export function componentLabels(cluster: string, component: Component): Record<string, string> {
  return {
    "app.kubernetes.io/name": "percona-xtradb-cluster",
    "app.kubernetes.io/part-of": "percona-xtradb-cluster",
    "app.kubernetes.io/managed-by": "percona-xtradb-cluster-operator",
    "app.kubernetes.io/instance": cluster,
    "app.kubernetes.io/component": component,
  };
}
