import { type Connection, createConnection } from "mysql2/promise";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { configMapKind, podKind, serviceKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import type { Bundle } from "../../../workers/agent/protocol/member-settings.ts";
import { rows } from "../../support/ledger.ts";
import type { ClusterWorld } from "./cluster-world.ts";
import { loadMysqlImage } from "./images/base-images.ts";
import { GALERA_IMAGE } from "./images/names.ts";
import { node } from "./test-node.ts";

/* StatefulSets as people run MySQL and MariaDB. The real images cannot be had, so a script does what theirs do. */

export type Server = "8.0" | "8.4" | "mariadb";

export interface SetShape {
  server: Server;
  /** `official` starts as root, has no readiness probe, and keeps its data at its volume's root. */
  layout: "official" | "bitnami";
  /** Without it, the server runs as its image sets it up: MySQL without GTIDs, and MariaDB without binlogs. */
  logging?: boolean;
  /** In `official`, they are more pods. In `bitnami`, they have a StatefulSet of their own. */
  replicas?: number;
  /** A certificate from Secret `NAME-tls`, which only the start script names, as an option file would. */
  tls?: Bundle;
}

export const PASSWORDS = { root: "root-password-1", app: "app-password-1", copier: "copier-password-1" };

const SMALL = [
  "innodb-buffer-pool-size=32M",
  "loose-innodb-redo-log-capacity=8M",
  "loose-innodb-log-file-size=8M",
  "performance-schema=OFF",
  "innodb-use-native-aio=OFF",
  "skip-name-resolve",
];

export const loggingArgs = (server: Server) => [
  "--log-bin=binlog",
  "--binlog-format=ROW",
  ...(server === "mariadb" ? ["--log-slave-updates"] : ["--gtid-mode=ON", "--enforce-gtid-consistency=ON"]),
];

/** As both entrypoints do, it takes a data folder without a folder `mysql` for an empty one. Bitnami's then clears it. */
const ENTRYPOINT = `set -e
if [ "$(id -u)" = 0 ]; then
  chown -R 999:999 "$DATA"
  exec setpriv --reuid 999 --regid 999 --clear-groups bash /scripts/start "$@"
fi
secret() { if [ -n "$2" ]; then cat "$2"; else printf %s "$1"; fi; }
root=$(secret "$MYSQL_ROOT_PASSWORD" "$MYSQL_ROOT_PASSWORD_FILE")
copier=$(secret "$MYSQL_REPLICATION_PASSWORD" "$MYSQL_REPLICATION_PASSWORD_FILE")
source=$MYSQL_MASTER_HOST
case $HOSTNAME in *-0) ;; *) source=$SOURCE ;; esac
# Bitnami's image draws a new server id at each start.
options=(--no-defaults --datadir="$DATA" --socket=/tmp/mysql.sock --pid-file=/tmp/mysql.pid --server-id=$((RANDOM + 1)) --relay-log=relay "$@")
mkdir -p "$DATA"
if [ ! -d "$DATA/mysql" ]; then
  [ "$DATA" = /var/lib/mysql ] || rm -rf "$DATA"/*
  sql="SET sql_log_bin = 0;
DROP USER IF EXISTS root@'127.0.0.1', root@'::1';
CREATE USER root@'%' IDENTIFIED BY '$root';
GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;
ALTER USER root@localhost IDENTIFIED BY '$root';
CREATE USER $MYSQL_USER@'%' IDENTIFIED BY '$MYSQL_PASSWORD';
CREATE USER copier@'%' IDENTIFIED BY '$copier';
GRANT REPLICATION SLAVE ON *.* TO copier@'%';"
  if command -v mariadbd >/dev/null; then
    mariadb-install-db --no-defaults --datadir="$DATA" --auth-root-authentication-method=normal --skip-test-db --skip-name-resolve --innodb-log-file-size=8M >/dev/null
    channel="CHANGE MASTER TO MASTER_HOST = '$source', MASTER_USER = 'copier', MASTER_PASSWORD = '$copier', MASTER_CONNECT_RETRY = 1, MASTER_USE_GTID = slave_pos; START SLAVE;"
  else
    mysqld "\${options[@]}" --initialize-insecure --innodb-flush-method=nosync
    channel="CHANGE REPLICATION SOURCE TO SOURCE_HOST = '$source', SOURCE_USER = 'copier', SOURCE_PASSWORD = '$copier', SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 9999, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA;"
  fi
  echo "$sql" >/tmp/first.sql
  [ -z "$source" ] || echo "$channel" >/tmp/channel.sql
  options+=(--init-file=/tmp/first.sql)
  (until [ ! -f /tmp/channel.sql ] || mysql --no-defaults -S /tmp/mysql.sock -uroot -p"$root" </tmp/channel.sql; do sleep 0.5; done) 2>/dev/null &
fi
ln -sfT /tmp/mysql.sock "$DATA/mysql.sock"
[ -z "$MYSQL_MASTER_HOST" ] || options+=(--read-only)
[ ! -d /tls ] || options+=(--ssl-ca=/tls/ca --ssl-cert=/tls/cert --ssl-key=/tls/key)
exec mysqld "\${options[@]}"`;

export async function createMysqlSet(world: ClusterWorld, name: string, shape: SetShape) {
  const { server, layout, logging, replicas = 0, tls } = shape;
  const { kube } = world;
  const image = server === "mariadb" ? GALERA_IMAGE : await loadMysqlImage(node, server);
  const official = layout === "official";
  await kube.create(secretKind, { metadata: world.id(name), stringData: PASSWORDS });
  if (tls) await kube.create(secretKind, { metadata: world.id(`${name}-tls`), stringData: { ...tls } });
  await kube.create(configMapKind, { metadata: world.id(`${name}-scripts`), data: { start: ENTRYPOINT } });
  await kube.create(serviceKind, {
    metadata: world.id(name),
    spec: { clusterIP: "None", publishNotReadyAddresses: true, selector: { app: name }, ports: [{ port: 3306 }] },
  });
  const password = (variable: string, key: string) =>
    official || key === "app"
      ? { name: variable, valueFrom: { secretKeyRef: { name, key } } }
      : { name: `${variable}_FILE`, value: `/secrets/${key}` };

  const create = (setName: string, size: number, env: object[]) => {
    const container = {
      name: "server",
      image,
      command: ["bash", "/scripts/start"],
      args: [...SMALL.map((option) => `--${option}`), ...(logging ? loggingArgs(server) : [])],
      env: [
        { name: "DATA", value: official ? "/var/lib/mysql" : "/bitnami/mysql/data" },
        { name: "MYSQL_USER", value: "app" },
        { name: "MYSQL_REPLICATION_USER", value: "copier" },
        password("MYSQL_ROOT_PASSWORD", "root"),
        password("MYSQL_PASSWORD", "app"),
        password("MYSQL_REPLICATION_PASSWORD", "copier"),
        ...env,
      ],
      volumeMounts: [
        { name: "data", mountPath: official ? "/var/lib/mysql" : "/bitnami/mysql" },
        { name: "scripts", mountPath: "/scripts" },
        ...(tls ? [{ name: "tls", mountPath: "/tls" }] : []),
        ...(official ? [] : [{ name: "credentials", mountPath: "/secrets/" }]),
      ],
      readinessProbe: official ? undefined : { tcpSocket: { port: 3306 }, periodSeconds: 1 },
    };
    const labels = { app: setName };
    const spec = {
      securityContext: official ? undefined : { runAsUser: 1001, runAsGroup: 1001, fsGroup: 1001 },
      containers: [container],
      volumes: [
        { name: "scripts", configMap: { name: `${name}-scripts` } },
        ...(tls ? [{ name: "tls", secret: { secretName: `${name}-tls` } }] : []),
        ...(official ? [] : [{ name: "credentials", secret: { secretName: name } }]),
      ],
    };
    const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "2Gi" } } };
    return kube.create(statefulSetKind, {
      metadata: world.id(setName),
      spec: {
        replicas: size,
        serviceName: setName,
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec },
        volumeClaimTemplates: [{ metadata: { name: "data" }, spec: claim }],
      },
    });
  };
  await create(name, official ? 1 + replicas : 1, [{ name: "SOURCE", value: `${name}-0.${name}` }]);
  if (!official && replicas > 0)
    await create(`${name}-secondary`, replicas, [{ name: "MYSQL_MASTER_HOST", value: name }]);
  const others = Array.from({ length: replicas }, (_, index) =>
    official ? `${name}-${index + 1}` : `${name}-secondary-${index}`,
  );
  const pods = [`${name}-0`, ...others];
  for (const pod of pods) (await connectPod(world, pod, name)).destroy();
  return pods;
}

/** A connection to a pod's server with the password that a Secret has now, once that answers. The caller closes it. */
export function connectPod(world: ClusterWorld, pod: string, secretName: string, user = "root"): Promise<Connection> {
  return world.waitFor(`${user} to sign in at ${pod}`, async () => {
    const host = (await world.kube.get(podKind, world.id(pod)))?.status?.podIP;
    const password = await secretReader(world.kube, world.namespace)({ secretName, secretKey: user });
    const connection = host
      ? await createConnection({
          host,
          user,
          password,
          multipleStatements: true,
          allowPublicKeyRetrieval: true,
          connectTimeout: 2000,
        })
      : undefined;
    return connection?.on("error", () => {});
  }) as Promise<Connection>;
}

export async function queryPod(world: ClusterWorld, pod: string, secretName: string, sql: string) {
  const connection = await connectPod(world, pod, secretName);
  return rows(connection, sql).finally(() => connection.destroy());
}
