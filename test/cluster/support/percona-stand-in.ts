import { setTimeout as sleep } from "node:timers/promises";
import { leaseKind, leaseTime, secretKind } from "../../../shared/resources/core.ts";
import { type PxcCluster, pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { deploymentKind, serviceKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import type { ClusterWorld } from "./cluster-world.ts";
import { GALERA_IMAGE } from "./images/names.ts";
import { isReady, podKind } from "./pods.ts";

const OPERATOR = "percona-xtradb-cluster-operator";
const LEASE = "08db1feb.percona.com";
const USERS = ["root", "xtrabackup", "monitor", "proxyadmin", "operator", "replication"];

/** As in Percona's image, pods start in order: the first starts a cluster, and the others join it. */
const ENTRYPOINT = `set -e
data=/var/lib/mysql
first=$CLUSTER-pxc-0
echo "SET wsrep_on=OFF, sql_log_bin=0;" > /tmp/init.sql
for account in "root@'%'" donor@localhost; do
  echo "CREATE USER IF NOT EXISTS $account IDENTIFIED BY 'root-password';" >> /tmp/init.sql
  echo "GRANT ALL ON *.* TO $account WITH GRANT OPTION;" >> /tmp/init.sql
done
printf '%s\\n' "$CONFIGURATION" > /tmp/my.cnf
if [ "$POD" = "$first" ]; then
  [ -d $data/mysql ] || mariadb-install-db --no-defaults --datadir=$data --skip-test-db --skip-name-resolve > /dev/null
  [ ! -f $data/grastate.dat ] || sed -i 's/safe_to_bootstrap: 0/safe_to_bootstrap: 1/' $data/grastate.dat
  set -- --wsrep-new-cluster --wsrep-cluster-address=gcomm://
else
  set -- --wsrep-cluster-address=gcomm://$first.$CLUSTER-pxc
fi
exec mariadbd --defaults-file=/tmp/my.cnf --datadir=$data --socket=/tmp/mysql.sock --pid-file=/tmp/mysql.pid \\
  --init-file=/tmp/init.sql --skip-name-resolve --ignore-db-dirs=.refloat --server-id=1 --log-bin=binlog --binlog-format=ROW \\
  --log-slave-updates --innodb-autoinc-lock-mode=2 --wsrep-on=ON --wsrep-provider=/usr/lib/galera/libgalera_smm.so \\
  --wsrep-node-address=$ADDRESS --wsrep-gtid-mode=ON --wsrep-gtid-domain-id=1 --gtid-domain-id=100 \\
  --wsrep-sst-method=mariabackup --wsrep-sst-auth=donor:root-password "$@"`;

/** Plays Percona's operator for one cluster, for as long as its Deployment has a replica. */
export async function startPerconaStandIn(world: ClusterWorld, name: string, spec: object) {
  const { kube, namespace } = world;
  const labels = Object.fromEntries(
    Object.entries({
      name: "percona-xtradb-cluster",
      "part-of": "percona-xtradb-cluster",
      "managed-by": OPERATOR,
      instance: name,
      component: "pxc",
    }).map(([key, value]) => [`app.kubernetes.io/${key}`, value]),
  );
  const holdLease = (renewed: Date) =>
    kube.apply(leaseKind, {
      metadata: world.id(LEASE),
      spec: { leaseDurationSeconds: 15, renewTime: leaseTime(renewed) },
    });
  const idleTemplate = (podLabels: object) => ({
    metadata: { labels: podLabels },
    spec: { schedulerName: "none", containers: [{ name: "idle", image: GALERA_IMAGE }] },
  });
  /** Its pods are never scheduled. */
  const idleDeployment = (app: string) =>
    kube.create(deploymentKind, {
      metadata: world.id(app),
      spec: { selector: { matchLabels: { app } }, template: idleTemplate({ app }) },
    });

  await holdLease(new Date());
  for (const deployment of [OPERATOR, `${name}-pitr`]) await idleDeployment(deployment);
  const stringData = Object.fromEntries(USERS.map((user) => [user, `${user}-password`]));
  for (const secret of [`${name}-secrets`, `internal-${name}`])
    await kube.create(secretKind, { metadata: world.id(secret), stringData });
  for (const [service, publishNotReadyAddresses] of [
    [`${name}-pxc`, false],
    [`${name}-pxc-unready`, true],
  ] as const) {
    const headless = {
      clusterIP: "None",
      selector: labels,
      ports: [{ name: "mysql", port: 3306 }],
      publishNotReadyAddresses,
    };
    await kube.create(serviceKind, { metadata: world.id(service), spec: headless });
  }
  const proxyLabels = { ...labels, "app.kubernetes.io/component": "haproxy" };
  for (const service of [`${name}-haproxy`, `${name}-haproxy-replicas`]) {
    const ports = [{ name: "mysql", port: 3306 }];
    await kube.create(serviceKind, { metadata: world.id(service), spec: { selector: proxyLabels, ports } });
  }
  /** Its pod is never scheduled either. */
  const proxy = {
    metadata: world.id(`${name}-haproxy`),
    spec: { selector: { matchLabels: proxyLabels }, template: idleTemplate(proxyLabels) },
  };
  await kube.create(pxcClusterKind, { metadata: world.id(name), spec });

  function statefulSet(cluster: PxcCluster, replicas: number) {
    const field = (variable: string, fieldPath: string) => ({ name: variable, valueFrom: { fieldRef: { fieldPath } } });
    const { configuration, resources, volumeSpec } = cluster.spec?.pxc ?? {};
    const container = {
      name: "pxc",
      image: GALERA_IMAGE,
      command: ["bash", "-c", ENTRYPOINT],
      env: [
        { name: "CLUSTER", value: name },
        { name: "CONFIGURATION", value: configuration },
        field("POD", "metadata.name"),
        field("ADDRESS", "status.podIP"),
      ],
      resources,
      volumeMounts: [
        { name: "datadir", mountPath: "/var/lib/mysql" },
        { name: "tmp", mountPath: "/tmp" },
      ],
      readinessProbe: {
        exec: {
          command: [
            "mariadb",
            "--no-defaults",
            "-h127.0.0.1",
            "-uroot",
            "-proot-password",
            "-e",
            "SELECT 1 FROM mysql.db",
          ],
        },
        periodSeconds: 2,
        timeoutSeconds: 10,
      },
    };
    const securityContext = { runAsUser: 1001, runAsGroup: 1001, fsGroup: 1001 };
    const claim = { accessModes: ["ReadWriteOnce"], ...volumeSpec?.persistentVolumeClaim };
    return {
      metadata: world.id(`${name}-pxc`),
      spec: {
        replicas,
        serviceName: `${name}-pxc`,
        selector: { matchLabels: labels },
        template: {
          metadata: { labels },
          spec: {
            securityContext,
            terminationGracePeriodSeconds: 600,
            containers: [container],
            volumes: [{ name: "tmp", emptyDir: {} }],
          },
        },
        volumeClaimTemplates: [{ metadata: { name: "datadir" }, spec: claim }],
      },
    };
  }

  let running = true;
  async function reconcile() {
    if ((await kube.get(deploymentKind, world.id(OPERATOR)))?.spec.replicas === 0) {
      // As if most of the minute that Refloat waits had passed.
      if (running) await holdLease(new Date(Date.now() - 55_000));
      running = false;
      return;
    }
    running = true;
    await holdLease(new Date());
    const cluster = (await kube.get(pxcClusterKind, world.id(name))) as PxcCluster;
    const size = cluster.spec?.pause ? 0 : (cluster.spec?.pxc?.size ?? 3);
    const live = await kube.get(statefulSetKind, world.id(`${name}-pxc`));
    if (!live) await kube.create(statefulSetKind, statefulSet(cluster, size));
    else if (live.spec.replicas !== size)
      await kube.patch(statefulSetKind, live.metadata, { spec: { replicas: size } });
    if (!(await kube.get(statefulSetKind, proxy.metadata))) await kube.create(statefulSetKind, proxy);
    const pods = await kube.list(podKind, { namespace, labelSelector: "app.kubernetes.io/component=pxc" });
    const ready = pods.filter(isReady).length;
    const state = size === 0 ? (pods.length > 0 ? "stopping" : "paused") : ready === size ? "ready" : "initializing";
    const status = { state, observedGeneration: cluster.metadata.generation, pxc: { status: state, size, ready } };
    await kube.replaceStatus(pxcClusterKind, { ...cluster, status });
  }

  const stop = new AbortController();
  const loop = (async () => {
    while (!stop.signal.aborted) {
      await reconcile().catch((error) => error.status === 409 || console.error(error));
      await sleep(500);
    }
  })();
  return {
    async stop() {
      stop.abort();
      await loop;
    },
  };
}
