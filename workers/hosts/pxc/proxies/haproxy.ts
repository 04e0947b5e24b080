import type { NewObject } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Expose, HaproxySpec } from "../../../../shared/resources/percona/pxc-components.ts";
import type { Service } from "../../../../shared/resources/workloads.ts";
import { MEMBER_PORT } from "../../../agent/protocol/member-report.ts";
import { sizeOf } from "../members/check-spec.ts";
import { ownedBy, servicePorts } from "../members/cluster-objects.ts";
import { exposedService, podSelector } from "../objects/exposed-service.ts";
import { componentLabels, MEMBER_PORTS, memberName, STATS_PORT, workloadName } from "../objects/names.ts";
import type { PodPart } from "../pods/pod-part.ts";
import { hookPart, type PodSecrets, secretConfiguration, timed } from "../pods/user-parts.ts";
import { backends, frontends, type Ports, PROBE_PATH, type Route } from "./haproxy-config.ts";
import { containerPorts, mainExpose, type ProxyKind } from "./proxy.ts";

const PORTS: Ports = {
  mysql: MEMBER_PORTS.mysql,
  replicas: 3307,
  proxyProtocol: 3309,
  admin: MEMBER_PORTS["mysql-admin"],
  mysqlx: MEMBER_PORTS.mysqlx,
  stats: STATS_PORT,
  checks: MEMBER_PORT,
};
const CLIENT_PORTS = { ...MEMBER_PORTS, "proxy-protocol": PORTS.proxyProtocol };

const GLOBAL = { dir: "/etc/refloat/configuration", file: "haproxy-global.cfg" };
const BACKENDS = { dir: "/etc/refloat/backends", file: "backends.cfg" };
/** As process 1, only the master of `-W` heeds SIGTERM. */
const COMMAND = ["haproxy", "-W", "-db", ...[GLOBAL, BACKENDS].flatMap(({ dir, file }) => ["-f", `${dir}/${file}`])];

/** The HAProxy pods run nothing but `haproxy`, and needs no password. */
export const haproxy: ProxyKind = {
  name: "haproxy",
  governingService: (cluster) => workloadName(cluster, "haproxy"),

  services(cluster) {
    const spec = cluster.spec?.haproxy ?? {};
    const name = workloadName(cluster.metadata.name, "haproxy");
    const plan = { component: "haproxy", selector: componentLabels(cluster.metadata.name, "haproxy") } as const;
    const replicas = replicasExpose(spec);
    const replicaPorts = [{ name: "mysql-replicas", port: PORTS.mysql, targetPort: PORTS.replicas }];
    return [
      exposedService(
        cluster,
        { ...plan, name, ports: servicePorts(CLIENT_PORTS) },
        mainExpose(spec, spec.exposePrimary),
      ),
      ...(replicas.enabled
        ? [exposedService(cluster, { ...plan, name: `${name}-replicas`, ports: replicaPorts }, replicas)]
        : []),
      ...ordinals(cluster).map((ordinal) => routeService(cluster, ordinal)),
    ];
  },

  parts: (cluster, { services, secrets }) => [
    containerPart(cluster.spec?.haproxy ?? {}),
    configurationPart(cluster, routesOf(cluster, services), secrets),
    hookPart(cluster, "haproxy", COMMAND),
  ],
};

function replicasExpose(spec: HaproxySpec): Expose {
  return {
    enabled: spec.replicasServiceEnabled ?? true,
    type: spec.replicasServiceType,
    labels: spec.replicasServiceLabels,
    annotations: spec.replicasServiceAnnotations,
    loadBalancerIP: spec.replicasLoadBalancerIP,
    loadBalancerSourceRanges: spec.replicasLoadBalancerSourceRanges,
    externalTrafficPolicy: spec.exposeReplicas?.trafficPolicy || spec.replicasExternalTrafficPolicy,
    ...spec.exposeReplicas,
  };
}

function ordinals(cluster: PxcCluster): number[] {
  return Array.from({ length: sizeOf(cluster) }, (_, ordinal) => ordinal);
}

function routeName(cluster: PxcCluster, ordinal: number): string {
  return `${cluster.metadata.name}-haproxy-to-${ordinal}`;
}

/** A fixed address for one member. With pods' DNS names, each proxy would find a new pod only as its cache expired. */
function routeService(cluster: PxcCluster, ordinal: number): NewObject {
  return {
    metadata: ownedBy(cluster, routeName(cluster, ordinal), "haproxy-route"),
    spec: {
      selector: podSelector(memberName(cluster.metadata.name, ordinal)),
      ports: servicePorts({ ...MEMBER_PORTS, checks: PORTS.checks }),
      publishNotReadyAddresses: true,
    },
  };
}

function routesOf(cluster: PxcCluster, services: Service[]): Route[] {
  return ordinals(cluster).map((ordinal) => ({
    name: memberName(cluster.metadata.name, ordinal),
    address: services.find(({ metadata }) => metadata.name === routeName(cluster, ordinal))?.spec.clusterIP ?? "",
  }));
}

function containerPart(spec: HaproxySpec): PodPart {
  // HAProxy takes every member for up until it has checked it once.
  const firstChecks = Math.ceil((spec.healthCheck?.interval ?? 1000) / 1000) + 1;
  const ready = { httpGet: { path: PROBE_PATH, port: PORTS.checks }, periodSeconds: 1, timeoutSeconds: 5 };
  const alive = { tcpSocket: { port: PORTS.checks }, timeoutSeconds: 5 };
  return {
    container: {
      command: COMMAND,
      ports: containerPorts({ ...CLIENT_PORTS, "mysql-replicas": PORTS.replicas, stats: PORTS.stats }),
      readinessProbe: timed(ready, spec.readinessProbes, spec.readinessDelaySec ?? firstChecks),
      livenessProbe: timed(alive, spec.livenessProbes, spec.livenessDelaySec ?? 60),
    },
    // Configurations written for Percona's image put their socket here.
    mounts: [{ name: "sockets", mountPath: "/etc/haproxy/pxc", source: { emptyDir: {} } }],
  };
}

function configurationPart(cluster: PxcCluster, routes: Route[], secrets: PodSecrets): PodPart {
  const spec = cluster.spec?.haproxy ?? {};
  const name = workloadName(cluster.metadata.name, "haproxy");
  const anyHost = routes.some(({ address }) => address.includes(":")) ? "::" : "*";
  const secret = secretConfiguration(secrets.configuration, GLOBAL.file);
  // HAProxy refuses a last line without a newline.
  const global = spec.configuration ? `${spec.configuration.trimEnd()}\n` : frontends(PORTS, anyHost);
  return {
    ...secret,
    configMaps: {
      ...(secret ? {} : { [name]: { [GLOBAL.file]: global } }),
      [`${name}-backends`]: { [BACKENDS.file]: backends(routes, PORTS, anyHost, spec) },
    },
    mounts: [
      { name: "config", mountPath: GLOBAL.dir, source: secret?.source ?? { configMap: { name } } },
      { name: "backends", mountPath: BACKENDS.dir, source: { configMap: { name: `${name}-backends` } } },
    ],
  };
}
