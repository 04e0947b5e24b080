import type { PxcCluster } from "../../../../shared/resources/pxc-cluster.ts";
import { usersSecretName } from "../../../cluster/users.ts";
import { MYSQL_PORT, PROXYSQL_ADMIN_PORT, STATS_PORT, type Workload } from "../names.ts";
import { containerBasics, fieldVariable, secretVariable, variables } from "../pod-basics.ts";
import { type PodPart, stampOf } from "./pod-part.ts";
import { type PodSecrets, timed, variablesFrom } from "./user-parts.ts";

const AGENT_PORT = 7777;
const WORK_DIR = "/tmp";

/** The keys of the users Secret that sign in to the server, best first, with the user name that each goes with. */
const SIGN_INS = [
  { key: "pmmservertoken", user: "service_token" },
  { key: "pmmserverkey", user: "api_key" },
  { key: "pmmserver", user: undefined },
];

const CREDENTIALS_FILE = `${WORK_DIR}/credentials.json`;
/** `printf` is part of the shell, so the password is in no program's arguments. */
export const PRINT_CREDENTIALS = String.raw`{ printf '{"username":"monitor","password":"'; printf %s "$DB_PASSWORD" | sed -z 's/["\\]/\\&/g; s/\n/\\n/g; s/\r/\\r/g; s/\t/\\t/g'; printf '"}'; }`;

const SERVICES: Record<Workload, string> = {
  // `pmm-admin add mysql` takes a password in no other way.
  pxc: `mysql --host=127.0.0.1 --username=monitor --password="$DB_PASSWORD" --port=${MYSQL_PORT} --query-source=perfschema`,
  proxysql: `proxysql --host=127.0.0.1 --credentials-source=${CREDENTIALS_FILE} --port=${PROXYSQL_ADMIN_PORT}`,
  haproxy: `haproxy --listen-port=${STATS_PORT}`,
};

/** The `pmm-client` sidecar, which registers its pod with the server as the image's entrypoint documents. */
export function pmmPart(cluster: PxcCluster, workload: Workload, secrets: PodSecrets): PodPart {
  const { pmm = {} } = cluster.spec ?? {};
  if (!pmm.enabled) return {};
  const { users, internal } = secrets;
  const signIn = SIGN_INS.find(({ key }) => users?.data?.[key]);
  if (!pmm.image || !pmm.serverHost) return without("set spec.pmm.image and spec.pmm.serverHost");
  if (!signIn || !users || !internal)
    return without(`add pmmservertoken, pmmserverkey or pmmserver to Secret ${usersSecretName(cluster)}`);

  const signsIn = workload !== "haproxy";
  const prepare = workload === "proxysql" ? `umask 077; ${PRINT_CREDENTIALS} >${CREDENTIALS_FILE}; ` : "";
  const add = `pmm-admin add ${SERVICES[workload]} --cluster="$CLUSTER_NAME" --metrics-mode=push --skip-connection-check`;
  const env = [
    fieldVariable("POD_NAME", "metadata.name"),
    secretVariable("PMM_AGENT_SERVER_PASSWORD", users.metadata.name, signIn.key),
    ...(signsIn ? [secretVariable("DB_PASSWORD", internal.metadata.name, "monitor")] : []),
    ...variables({
      CLUSTER_NAME: pmm.customClusterName || cluster.metadata.name,
      PMM_ADMIN_CUSTOM_PARAMS: { pxc: pmm.pxcParams, proxysql: pmm.proxysqlParams, haproxy: "" }[workload] ?? "",
      PMM_AGENT_SERVER_ADDRESS: pmm.serverHost,
      PMM_AGENT_SERVER_USERNAME: signIn.user ?? (pmm.serverUser || "admin"),
      PMM_AGENT_SERVER_INSECURE_TLS: "1",
      PMM_AGENT_CONFIG_FILE: `${WORK_DIR}/pmm-agent.yaml`,
      PMM_AGENT_PATHS_TEMPDIR: `${WORK_DIR}/pmm`,
      PMM_AGENT_LISTEN_ADDRESS: "0.0.0.0",
      PMM_AGENT_LISTEN_PORT: String(AGENT_PORT),
      PMM_AGENT_PORTS_MIN: "30100",
      PMM_AGENT_PORTS_MAX: "30105",
      PMM_AGENT_SETUP: "1",
      PMM_AGENT_SETUP_FORCE: "1",
      PMM_AGENT_SETUP_METRICS_MODE: "push",
      PMM_AGENT_SETUP_NODE_TYPE: "container",
      PMM_AGENT_SETUP_NODE_NAME: `${cluster.metadata.namespace}-$(POD_NAME)`,
      // An unreachable server must not end the container, which would take the pod out of its Services.
      PMM_AGENT_SIDECAR: "true",
      PMM_AGENT_PRERUN_SCRIPT: `${prepare}pmm-admin status --wait=10s; ${add} $PMM_ADMIN_CUSTOM_PARAMS "$PMM_AGENT_SETUP_NODE_NAME"`,
    }),
  ];
  const probe = { httpGet: { path: "/local/Status", port: AGENT_PORT }, timeoutSeconds: 5 };
  const sidecar = {
    name: "pmm-client",
    image: pmm.image,
    imagePullPolicy: pmm.imagePullPolicy,
    env,
    envFrom: variablesFrom(secrets.variables),
    ports: [{ containerPort: AGENT_PORT }],
    livenessProbe: timed(probe, pmm.livenessProbes, 60),
    readinessProbe: pmm.readinessProbes && timed(probe, pmm.readinessProbes),
    volumeMounts: [{ name: "pmm-work", mountPath: WORK_DIR }],
    ...containerBasics(pmm),
  };
  return {
    sidecars: [sidecar],
    volumes: [{ name: "pmm-work", emptyDir: {} }],
    annotations: { "refloat.dev/pmm": stampOf(users, [signIn.key]) + (signsIn ? stampOf(internal, ["monitor"]) : "") },
  };
}

function without(mend: string): PodPart {
  return { warnings: [{ reason: "NotMonitored", message: `The pods have no PMM client: ${mend}.` }] };
}
