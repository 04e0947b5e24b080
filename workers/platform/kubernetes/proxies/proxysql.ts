import type { PxcCluster } from "../../../../shared/resources/pxc-cluster.ts";
import type { Mount } from "../agent-pod.ts";
import { exposedService } from "../exposed-service.ts";
import { ownedBy, servicePorts } from "../members/cluster-objects.ts";
import { tlsSecretName } from "../members/mounted-files.ts";
import {
  componentLabels,
  internalSecretName,
  MEMBER_PORTS,
  membersName,
  PROXYSQL_ADMIN_PORT,
  PROXYSQL_VOLUME,
  workloadName,
} from "../names.ts";
import { containerBasics, secretVariable, variables } from "../pod-basics.ts";
import { dataVolume } from "../pods/data-volume.ts";
import { type PodPart, stampOf } from "../pods/pod-part.ts";
import { hookPart, type PodSecrets, secretConfiguration, timed, variablesFrom } from "../pods/user-parts.ts";
import { containerPorts, mainExpose, type ProxyKind } from "./proxy.ts";

const CLIENT_PORTS = { mysql: MEMBER_PORTS.mysql, "mysql-admin": MEMBER_PORTS["mysql-admin"] };
const ALL_PORTS = { ...CLIENT_PORTS, proxyadm: PROXYSQL_ADMIN_PORT };
const CONFIGURATION_DIR = "/etc/proxysql";
const CONFIGURATION_FILE = "proxysql.cnf";
const PASSWORDS = { OPERATOR_PASSWORD: "operator", MONITOR_PASSWORD: "monitor", PROXY_ADMIN_PASSWORD: "proxyadmin" };

const peersService = (cluster: string): string => `${cluster}-proxysql-unready`;

/** For Percona's image, whose own scripts find the members and the other proxies, and copy the accounts. */
export const proxysql: ProxyKind = {
  name: "proxysql",
  governingService: peersService,

  services(cluster) {
    const { name } = cluster.metadata;
    const spec = cluster.spec?.proxysql ?? {};
    const selector = componentLabels(name, "proxysql");
    const plan = { name: workloadName(name, "proxysql"), selector, ports: servicePorts(CLIENT_PORTS) };
    return [
      exposedService(cluster, { ...plan, component: "proxysql" }, mainExpose(spec, spec.expose)),
      {
        metadata: ownedBy(cluster, peersService(name), "proxysql"),
        spec: { clusterIP: "None", selector, ports: servicePorts(ALL_PORTS), publishNotReadyAddresses: true },
      },
    ];
  },

  parts: (cluster, { secrets, live }) => [
    containersPart(cluster, secrets),
    dataVolume("proxysql", PROXYSQL_VOLUME, cluster.spec?.proxysql?.volumeSpec, live),
    configurationPart(cluster, secrets),
    hookPart(cluster, "proxysql"),
  ],
};

function containersPart(cluster: PxcCluster, secrets: PodSecrets): PodPart {
  const { name } = cluster.metadata;
  const spec = cluster.spec?.proxysql ?? {};
  const env = [
    ...variables({
      PXC_SERVICE: membersName(name),
      PROXYSQL_SERVICE: peersService(name),
      PROXY_ADMIN_USER: "proxyadmin",
    }),
    ...Object.entries(PASSWORDS).map(([variable, user]) => secretVariable(variable, internalSecretName(name), user)),
  ];
  const watcher = (container: string, service: string, script: string): object => ({
    name: container,
    image: spec.image,
    imagePullPolicy: spec.imagePullPolicy,
    args: ["/usr/bin/peer-list", `-on-change=/usr/bin/${script}`, `-service=${service}`],
    env: [...env, ...variables({ POD_NAMESPACE: cluster.metadata.namespace })],
    envFrom: variablesFrom(secrets.variables),
    ...containerBasics({ ...spec, resources: spec.sidecarResources }),
  });
  const certificates = (folder: string, secretName: string): Mount => ({
    name: folder,
    mountPath: `${CONFIGURATION_DIR}/${folder}`,
    source: { secret: { secretName, optional: true } },
  });
  const listens = { tcpSocket: { port: CLIENT_PORTS.mysql }, timeoutSeconds: 5 };
  return {
    env,
    container: {
      args: ["proxysql", "-f", "-c", `${CONFIGURATION_DIR}/${CONFIGURATION_FILE}`, "--reload"],
      ports: containerPorts(ALL_PORTS),
      readinessProbe: timed(listens, spec.readinessProbes, spec.readinessDelaySec),
      livenessProbe: timed(listens, spec.livenessProbes, spec.livenessDelaySec ?? 60),
    },
    mounts: [
      { name: PROXYSQL_VOLUME, mountPath: "/var/lib/proxysql" },
      certificates("ssl", tlsSecretName(cluster, "client")),
      certificates("ssl-internal", tlsSecretName(cluster, "cluster")),
    ],
    sidecars: [
      watcher("pxc-monit", membersName(name), "add_pxc_nodes.sh"),
      watcher("proxysql-monit", peersService(name), "add_proxysql_nodes.sh"),
    ],
    annotations: secrets.internal && { "refloat.dev/passwords": stampOf(secrets.internal, Object.values(PASSWORDS)) },
  };
}

function configurationPart(cluster: PxcCluster, secrets: PodSecrets): PodPart {
  const name = workloadName(cluster.metadata.name, "proxysql");
  const configuration = cluster.spec?.proxysql?.configuration;
  const mount = {
    name: "config",
    mountPath: `${CONFIGURATION_DIR}/${CONFIGURATION_FILE}`,
    subPath: CONFIGURATION_FILE,
  };
  const secret = secretConfiguration(secrets.configuration, CONFIGURATION_FILE);
  if (secret) return { ...secret, mounts: [{ ...mount, source: secret.source }] };
  if (!configuration) return {};
  return {
    configMaps: { [name]: { [CONFIGURATION_FILE]: configuration } },
    mounts: [{ ...mount, source: { configMap: { name } } }],
  };
}
