import { join } from "node:path";
import { AZURE, kubeconfigOf, NODE_ADDRESS, NODE_NAME, type NodePlan, POD_RANGE, S3, SERVICE_RANGE } from "./layout.ts";

export interface Daemon {
  /** Names its log, and its program unless `program` is set. */
  name: string;
  program?: string;
  args: string[];
  env?: Record<string, string>;
}

const ETCD = "http://127.0.0.1:2379";

/** The programs that need nothing else to be up. */
export function firstDaemons({ dir, azurite }: NodePlan): Daemon[] {
  return [
    {
      name: "etcd",
      args: [`--data-dir=/run/etcd`, `--listen-client-urls=${ETCD}`, `--advertise-client-urls=${ETCD}`],
    },
    {
      name: "kube-apiserver",
      args: [
        `--etcd-servers=${ETCD}`,
        `--bind-address=${NODE_ADDRESS}`,
        `--advertise-address=${NODE_ADDRESS}`,
        `--tls-cert-file=${dir}/tls.crt`,
        `--tls-private-key-file=${dir}/tls.key`,
        `--token-auth-file=${dir}/tokens.csv`,
        "--authorization-mode=RBAC",
        // Strict clusters switch this on; it makes owner references need rights of their own.
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        // With which a test stands in for OpenShift's admission.
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        `--service-account-key-file=${dir}/tls.crt`,
        `--service-account-signing-key-file=${dir}/tls.key`,
        "--service-account-issuer=https://kubernetes.default.svc",
        `--service-cluster-ip-range=${SERVICE_RANGE}`,
        "--kubelet-preferred-address-types=InternalIP",
      ],
    },
    { name: "containerd", args: [`--config=${dir}/containerd.toml`] },
    {
      name: "minio",
      args: ["server", join(dir, "minio"), `--address=${NODE_ADDRESS}:${S3.port}`, `--certs-dir=${dir}/minio-certs`],
      env: {
        MINIO_ROOT_USER: S3.accessKeyId,
        MINIO_ROOT_PASSWORD: S3.secretAccessKey,
        MINIO_UPDATE: "off",
        MINIO_BROWSER: "off",
        MINIO_CALLHOME_ENABLE: "off",
      },
    },
    {
      name: "azurite",
      program: process.execPath,
      args: [
        ...[azurite, "--blobHost", NODE_ADDRESS, "--blobPort", String(AZURE.port), "--location", join(dir, "azurite")],
        ...["--silent", "--skipApiVersionCheck", "--disableTelemetry"],
      ],
      env: { AZURITE_ACCOUNTS: `${AZURE.account}:${AZURE.key}` },
    },
  ];
}

/** The programs that need the API server. */
export function laterDaemons({ dir }: NodePlan): Daemon[] {
  const kubeconfig = `--kubeconfig=${kubeconfigOf(dir)}`;
  const alone = [kubeconfig, "--secure-port=0", "--leader-elect=false"];
  return [
    {
      name: "kube-controller-manager",
      args: [
        ...alone,
        `--service-account-private-key-file=${dir}/tls.key`,
        `--root-ca-file=${dir}/tls.crt`,
        "--flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins",
        // A loaded machine must not pass for a dead node.
        "--node-monitor-grace-period=10m",
      ],
    },
    { name: "kube-scheduler", args: alone },
    {
      name: "kubelet",
      args: [
        kubeconfig,
        `--config=${dir}/kubelet.json`,
        `--node-ip=${NODE_ADDRESS}`,
        `--hostname-override=${NODE_NAME}`,
      ],
    },
    {
      name: "kube-proxy",
      args: [
        kubeconfig,
        "--proxy-mode=iptables",
        `--cluster-cidr=${POD_RANGE}`,
        // Zeroes keep it from writing host-wide settings.
        "--oom-score-adj=0",
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
      ],
    },
    { name: "coredns", args: ["-conf", join(dir, "Corefile")] },
  ];
}
