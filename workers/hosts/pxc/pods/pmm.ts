import { usersSecretName } from "../../../../shared/engines/mysql/system-users.ts";
import type { SecretRef } from "../../../../shared/kube/secret-ref.ts";
import { AGENT_COMMAND, AGENT_DIR } from "../../../../shared/resources/agent-command.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { PmmInput } from "../../../agent/protocol/tasks.ts";
import {
  AGENT_VOLUME,
  type EnvVar,
  type Mount,
  secretVariables,
  taskVariable,
} from "../../../platform/kubernetes/agent-pod.ts";
import { containerBasics, fieldVariable, secretVariable, variables } from "../../../platform/kubernetes/pod-basics.ts";
import { MYSQL_PORT, PROXYSQL_ADMIN_PORT, type ProxyName, STATS_PORT, type Workload } from "../objects/names.ts";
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
  pxc: `mysql --host=127.0.0.1 --username=monitor --port=${MYSQL_PORT} --query-source=perfschema`,
  proxysql: `proxysql --host=127.0.0.1 --credentials-source=${CREDENTIALS_FILE} --port=${PROXYSQL_ADMIN_PORT}`,
  haproxy: `haproxy --listen-port=${STATS_PORT}`,
};
const ADD_OPTIONS = "--metrics-mode=push --skip-connection-check";

/** How the sidecar adds its pod's service: a shell's command, and what that needs. */
interface Registration {
  command: string;
  env: EnvVar[];
  mounts: Mount[];
}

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
  const clusterName = pmm.customClusterName || cluster.metadata.name;
  const serverUser = signIn.user ?? (pmm.serverUser || "admin");
  const serverPassword = { secretName: users.metadata.name, secretKey: signIn.key };
  const password = { secretName: internal.metadata.name, secretKey: "monitor" };
  const registration =
    workload === "pxc"
      ? memberRegistration({ server: pmm.serverHost, serverUser, serverPassword, password }, clusterName, pmm.pxcParams)
      : proxyRegistration(workload, password, clusterName, pmm.proxysqlParams);
  const env = [
    fieldVariable("POD_NAME", "metadata.name"),
    secretVariable("PMM_AGENT_SERVER_PASSWORD", users.metadata.name, signIn.key),
    ...registration.env,
    ...variables({
      PMM_AGENT_SERVER_ADDRESS: pmm.serverHost,
      PMM_AGENT_SERVER_USERNAME: serverUser,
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
      PMM_AGENT_SIDECAR_SLEEP: "5",
      PMM_AGENT_PRERUN_SCRIPT: `pmm-admin status --wait=10s; ${registration.command}`,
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
    volumeMounts: [{ name: "pmm-work", mountPath: WORK_DIR }, ...registration.mounts],
    ...containerBasics(pmm),
  };
  return {
    sidecars: [sidecar],
    volumes: [{ name: "pmm-work", emptyDir: {} }],
    annotations: { "refloat.dev/pmm": stampOf(users, [signIn.key]) + (signsIn ? stampOf(internal, ["monitor"]) : "") },
  };
}

/** Registers a member through the agent, which keeps the password out of `pmm-admin`'s arguments. */
function memberRegistration(access: Omit<PmmInput, "args">, clusterName: string, params = ""): Registration {
  const words = (text: string): string[] => text.split(/\s+/).filter(Boolean);
  const args = [...words(`add ${SERVICES.pxc} ${ADD_OPTIONS}`), `--cluster=${clusterName}`, ...words(params)];
  const input: PmmInput = { ...access, args };
  return {
    command: AGENT_COMMAND.join(" "),
    env: [taskVariable("addToPmm", input), ...secretVariables(input)],
    mounts: [{ name: AGENT_VOLUME, mountPath: AGENT_DIR, readOnly: true }],
  };
}

function proxyRegistration(proxy: ProxyName, password: SecretRef, clusterName: string, params = ""): Registration {
  const add = `pmm-admin add ${SERVICES[proxy]} --cluster="$CLUSTER_NAME" ${ADD_OPTIONS} $PMM_ADMIN_CUSTOM_PARAMS "$PMM_AGENT_SETUP_NODE_NAME"`;
  const env = variables({ CLUSTER_NAME: clusterName, PMM_ADMIN_CUSTOM_PARAMS: proxy === "proxysql" ? params : "" });
  if (proxy === "haproxy") return { command: add, env, mounts: [] };
  return {
    command: `umask 077; ${PRINT_CREDENTIALS} >${CREDENTIALS_FILE}; ${add}`,
    env: [...env, secretVariable("DB_PASSWORD", password.secretName, password.secretKey)],
    mounts: [],
  };
}

function without(mend: string): PodPart {
  return { warnings: [{ reason: "NotMonitored", message: `The pods have no PMM client: ${mend}.` }] };
}
