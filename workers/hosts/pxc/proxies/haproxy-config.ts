import type { HaproxySpec } from "../../../../shared/resources/percona/pxc-components.ts";
import { AVAILABLE_PATH, SYNCED_PATH } from "../../../agent/protocol/member-report.ts";

/** Where HAProxy reaches one member. */
export interface Route {
  name: string;
  address: string;
}

export interface Ports {
  mysql: number;
  replicas: number;
  proxyProtocol: number;
  admin: number;
  mysqlx: number;
  stats: number;
  /** The port of a member's health checks, and of HAProxy's own probes. */
  checks: number;
}

export const PROBE_PATH = "/ready";

/* The backends have Percona's names, so that a configuration written for its operator finds them. */
const WRITER = "galera-nodes";
const REPLICAS = "galera-replica-nodes";
const ADMIN = "galera-admin-nodes";
const MYSQLX = "galera-mysqlx-nodes";
const LAST_RESORT = "refloat-last-resort";

const tracked = ({ name }: Route): string => `track ${WRITER}/${name}`;

/** The sections that the user's configuration replaces. */
export function frontends(listen: Ports, host: string): string {
  const frontend = (name: string, backend: string, ...binds: string[]): string =>
    section(`frontend ${name}`, [...binds.map((port) => `bind ${host}:${port}`), `default_backend ${backend}`]);
  return [
    section("global", ["maxconn 4096"]),
    section("defaults", [
      "mode tcp",
      // Below the global limit, which leaves the probes room.
      "maxconn 4000",
      "option tcpka",
      "timeout connect 5s",
      "timeout client 8h",
      "timeout server 8h",
    ]),
    frontend("galera-in", WRITER, `${listen.mysql}`, `${listen.proxyProtocol} accept-proxy`),
    frontend("galera-replica-in", REPLICAS, `${listen.replicas}`),
    frontend("galera-admin-in", ADMIN, `${listen.admin}`),
    frontend("galera-mysqlx-in", MYSQLX, `${listen.mysqlx}`),
    ".if feature(PROMEX)",
    section("frontend stats", [
      `bind ${host}:${listen.stats}`,
      "mode http",
      "timeout client 30s",
      "http-request use-service prometheus-exporter if { path /metrics }",
    ]),
    ".endif\n",
  ].join("\n");
}

/** `routes` are in the order of the members' ordinals. */
export function backends(
  routes: Route[],
  ports: Ports,
  host: string,
  { healthCheck = {}, exposeReplicas }: HaproxySpec,
): string {
  const { interval = 1000, rise = 2, fall = 3 } = healthCheck;
  const check = `check port ${ports.checks} inter ${interval} fastinter ${Math.min(interval, 200)} rise ${rise} fall ${fall}`;
  const checking = (path: string): string[] => [`option httpchk GET ${path}`, "timeout check 5s"];

  // A client's failed connection counts as a failed check, which finds a dead writer sooner.
  const checked = (): string => `${check} observe layer4 error-limit 1 on-error fastinter`;
  const readers = exposeReplicas?.onlyReaders ? routes.slice(1) : routes;
  return [
    section(`backend ${WRITER}`, [...checking(AVAILABLE_PATH), ...oneWriter(routes, ports.mysql, checked)]),
    section(`backend ${ADMIN}`, oneWriter(routes, ports.admin)),
    section(`backend ${MYSQLX}`, oneWriter(routes, ports.mysqlx)),
    section(`backend ${REPLICAS}`, [
      "mode tcp",
      "balance roundrobin",
      "option redispatch 1",
      ...checking(SYNCED_PATH),
      // A donor lags. It keeps its sessions, and gets new ones only while no member is synced.
      "http-check disable-on-404",
      ...readers.map((route) => server(route.name, route, ports.mysql, check)),
      ...routes.map((route) =>
        server(`${route.name}-last-resort`, route, ports.mysql, `track ${LAST_RESORT}/${route.name} backup`),
      ),
    ]),
    // This backend only runs checks. HAProxy tracks only one that treats 404 alike, which the writer's must not.
    section(`backend ${LAST_RESORT}`, [
      "mode tcp",
      ...checking(AVAILABLE_PATH),
      "http-check disable-on-404",
      ...routes.map((route) => server(route.name, route, ports.mysql, check)),
    ]),
    section("frontend refloat-probes", [
      `bind ${host}:${ports.checks}`,
      "mode http",
      "no log",
      "timeout client 10s",
      `monitor-uri ${PROBE_PATH}`,
      `monitor fail if { nbsrv(${WRITER}) eq 0 }`,
    ]),
  ].join("\n");
}

/**
 * Sends every session to the first member that is up, and cuts those on any other when that changes.
 * HAProxy cuts sessions on backups only when an active server comes up. So each member that can displace
 * a later one is active or has an active twin, which `use-server` keeps from getting sessions.
 */
function oneWriter(routes: Route[], port: number, health = tracked): string[] {
  const displaces = "on-marked-up shutdown-backup-sessions";
  return [
    "mode tcp",
    // A retry by HAProxy would reach the same member. The client's own retry finds the next.
    "retries 0",
    "no option redispatch",
    ...routes.map(({ name }) => `use-server ${name} if TRUE`),
    ...routes.map((route, index) =>
      server(route.name, route, port, `${health(route)} ${index ? "backup" : displaces}`),
    ),
    ...routes
      .slice(1, -1)
      .map((route) => server(`${route.name}-returns`, route, port, `${tracked(route)} ${displaces}`)),
  ];
}

function server(name: string, { address }: Route, port: number, options: string): string {
  return `server ${name} ${address}:${port} ${options} on-marked-down shutdown-sessions`;
}

function section(heading: string, lines: string[]): string {
  return `${heading}\n${lines.map((line) => `  ${line}\n`).join("")}`;
}
