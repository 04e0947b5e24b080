import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Mount } from "../../../platform/kubernetes/agent-pod.ts";
import { containerBasics, secretVariable, variables } from "../../../platform/kubernetes/pod-basics.ts";
import { ownedBy, servicePorts } from "../members/cluster-objects.ts";
import { tlsSecretName } from "../members/mounted-files.ts";
import { exposedService } from "../objects/exposed-service.ts";
import {
  componentLabels,
  internalSecretName,
  MEMBER_PORTS,
  membersName,
  PROXYSQL_ADMIN_PORT,
  PROXYSQL_VOLUME,
  workloadName,
} from "../objects/names.ts";
import { dataVolume } from "../pods/data-volume.ts";
import { type PodPart, stampOf } from "../pods/pod-part.ts";
import { hookPart, type PodSecrets, secretConfiguration, timed, variablesFrom } from "../pods/user-parts.ts";
import { containerPorts, mainExpose, type ProxyKind } from "./proxy.ts";
import { SCRIPTS_DIR, SCRIPTS_MOUNT, scriptsPart } from "./proxysql-scripts.ts";

const CLIENT_PORTS = { mysql: MEMBER_PORTS.mysql, "mysql-admin": MEMBER_PORTS["mysql-admin"] };
const ALL_PORTS = { ...CLIENT_PORTS, proxyadm: PROXYSQL_ADMIN_PORT };
const METRICS_PORT = 6070;
/** Percona's entrypoint writes passwords and certificates into ProxySQL's configuration, then runs its arguments. */
const ENTRYPOINT = [`${SCRIPTS_DIR}/proxysql-entrypoint.sh`];
const CONFIGURATION_DIR = "/etc/proxysql";
const CONFIGURATION_FILE = "proxysql.cnf";
const DATA_DIR = "/var/lib/proxysql";
/** In the user's Secret of variables, where the cluster's DNS answers only full SRV names. */
const PROTOCOL_VARIABLE = "PEER_LIST_SRV_PROTOCOL";
const PASSWORDS = { OPERATOR_PASSWORD: "operator", MONITOR_PASSWORD: "monitor", PROXY_ADMIN_PASSWORD: "proxyadmin" };

const peersService = (cluster: string): string => `${cluster}-proxysql-unready`;

/** For Percona's image and scripts, which find the members and the other proxies, and copy the accounts. */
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
    scriptsPart(cluster),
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
  const certificates = certificateMounts(cluster);
  const protocol = secrets.variables?.data?.[PROTOCOL_VARIABLE] ? [`-protocol=$(${PROTOCOL_VARIABLE})`] : [];
  const watcher = (container: string, service: string, script: string): object => ({
    name: container,
    image: spec.image,
    imagePullPolicy: spec.imagePullPolicy,
    command: ENTRYPOINT,
    args: [`${SCRIPTS_DIR}/peer-list`, `-on-change=${SCRIPTS_DIR}/${script}`, `-service=${service}`, ...protocol],
    volumeMounts: [SCRIPTS_MOUNT, ...certificates.map(({ source, ...mount }) => mount)],
    env: [...env, ...variables({ POD_NAMESPACE: cluster.metadata.namespace })],
    envFrom: variablesFrom(secrets.variables),
    ...containerBasics({ ...spec, resources: spec.sidecarResources }),
  });
  const listens = { tcpSocket: { port: CLIENT_PORTS.mysql }, timeoutSeconds: 5 };
  return {
    env,
    container: {
      command: ENTRYPOINT,
      args: ["proxysql", "-f", "-c", `${CONFIGURATION_DIR}/${CONFIGURATION_FILE}`, "--reload"],
      ports: containerPorts({ ...ALL_PORTS, stats: METRICS_PORT }),
      readinessProbe: timed(listens, spec.readinessProbes, spec.readinessDelaySec),
      livenessProbe: timed(listens, spec.livenessProbes, spec.livenessDelaySec ?? 60),
    },
    mounts: [{ name: PROXYSQL_VOLUME, mountPath: DATA_DIR }, ...certificates],
    sidecars: [
      watcher("pxc-monit", membersName(name), "proxysql_add_pxc_nodes.sh"),
      watcher("proxysql-monit", peersService(name), "proxysql_add_proxysql_nodes.sh"),
    ],
    annotations: {
      ...(secrets.internal && { "refloat.dev/passwords": stampOf(secrets.internal, Object.values(PASSWORDS)) }),
      "refloat.dev/certificates": (secrets.certificates ?? []).map((secret) => stampOf(secret)).join(""),
    },
  };
}

/** The entrypoint turns TLS on wherever it finds certificates. */
function certificateMounts(cluster: PxcCluster): Mount[] {
  const { tls, unsafeFlags, allowUnsafeConfigurations } = cluster.spec ?? {};
  if (tls?.enabled === false && (unsafeFlags?.tls || allowUnsafeConfigurations)) return [];
  const folders = { ssl: "client", "ssl-internal": "cluster" } as const;
  return Object.entries(folders).map(([name, use]) => ({
    name,
    mountPath: `${CONFIGURATION_DIR}/${name}`,
    source: { secret: { secretName: tlsSecretName(cluster, use), optional: true } },
  }));
}

function configurationPart(cluster: PxcCluster, secrets: PodSecrets): PodPart {
  const name = workloadName(cluster.metadata.name, "proxysql");
  const configuration = cluster.spec?.proxysql?.configuration;
  // The entrypoint copies the configuration from here, since it must write to the one that ProxySQL reads.
  const mount = { name: "config", mountPath: `${CONFIGURATION_DIR}/custom` };
  const secret = secretConfiguration(secrets.configuration, CONFIGURATION_FILE);
  if (secret) return { ...secret, mounts: [{ ...mount, source: secret.source }] };
  if (!configuration) return {};
  return {
    configMaps: { [name]: { [CONFIGURATION_FILE]: configuration } },
    mounts: [{ ...mount, source: { configMap: { name } } }],
  };
}
