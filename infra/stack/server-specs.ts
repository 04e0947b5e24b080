import { join } from "node:path";
import type { ProcessSpec } from "./kept-process.ts";
import { LOOPBACK } from "./ports.ts";
import type { ServerState } from "./server-state.ts";

/** How long each server may take to stop. The API server keeps nothing, and would wait a minute for its watchers. */
export const SERVER_GRACE_MS: Record<string, number> = {
  "kube-apiserver": 0,
  etcd: 15_000,
  valkey: 15_000,
  minio: 15_000,
  azurite: 30_000,
};

export interface ServerSpec extends ProcessSpec {
  port: number;
}

interface Setting {
  /** The servers run in this folder and name their files relative to it, so any path will do. */
  folder: string;
  serversBin: string;
  bundleDir: string;
  state: ServerState;
}

const flags = (values: Record<string, string | number | boolean>): string[] =>
  Object.entries(values).map(([name, value]) => `--${name}=${value}`);

// The servers read settings from variables such as ETCD_* and MINIO_*, so they get none of the user's.
function server({ folder, serversBin }: Setting, name: string, port: number, args: string[], own = {}): ServerSpec {
  const env = { PATH: process.env.PATH, HOME: folder, ...own };
  return { name, port, program: join(serversBin, name), args, env, cwd: folder };
}

// etcd holds every Secret, so other users of the machine are kept out by a client certificate.
export function etcd(setting: Setting): ServerSpec {
  const { ports } = setting.state;
  const clientUrl = `https://${LOOPBACK}:${ports.etcd}`;
  const peerUrl = `https://${LOOPBACK}:${ports.etcdPeer}`;
  const tls = (side: string): Record<string, string | boolean> => ({
    [`${side}cert-file`]: "tls.crt",
    [`${side}key-file`]: "tls.key",
    [`${side}trusted-ca-file`]: "tls.crt",
    [`${side}client-cert-auth`]: true,
  });
  const args = flags({
    "data-dir": "etcd",
    "listen-client-urls": clientUrl,
    "advertise-client-urls": clientUrl,
    "listen-peer-urls": peerUrl,
    "initial-advertise-peer-urls": peerUrl,
    "initial-cluster": `default=${peerUrl}`,
    "enable-grpc-gateway": false,
    ...tls(""),
    ...tls("peer-"),
  });
  return server(setting, "etcd", ports.etcd, args, process.arch === "arm64" ? { ETCD_UNSUPPORTED_ARCH: "arm64" } : {});
}

export function kubeApiserver(setting: Setting): ServerSpec {
  const { ports } = setting.state;
  const args = flags({
    "etcd-servers": `https://${LOOPBACK}:${ports.etcd}`,
    "etcd-cafile": "tls.crt",
    "etcd-certfile": "tls.crt",
    "etcd-keyfile": "tls.key",
    "bind-address": LOOPBACK,
    "advertise-address": LOOPBACK,
    "secure-port": ports.kube,
    "tls-cert-file": "tls.crt",
    "tls-private-key-file": "tls.key",
    "token-auth-file": "tokens.csv",
    "authorization-mode": "RBAC",
    "service-account-key-file": "tls.key",
    "service-account-signing-key-file": "tls.key",
    "service-account-issuer": "https://kubernetes.default.svc",
    "service-cluster-ip-range": "10.96.0.0/16",
    "endpoint-reconciler-type": "none",
    // No controller manager runs here to give each namespace its default account.
    "disable-admission-plugins": "ServiceAccount",
  });
  return server(setting, "kube-apiserver", ports.kube, args);
}

export function valkey(setting: Setting): ServerSpec {
  return { ...server(setting, "valkey-server", setting.state.ports.valkey, ["./valkey.conf"]), name: "valkey" };
}

export function minio(setting: Setting): ServerSpec {
  const { ports, s3 } = setting.state;
  return server(setting, "minio", ports.s3, ["server", "--quiet", `--address=${LOOPBACK}:${ports.s3}`, "./minio"], {
    MINIO_ROOT_USER: s3.accessKeyId,
    MINIO_ROOT_PASSWORD: s3.secretAccessKey,
    MINIO_BROWSER: "off",
    MINIO_UPDATE: "off",
    MINIO_CALLHOME_ENABLE: "off",
  });
}

export function azurite(setting: Setting): ServerSpec {
  const { ports, azure } = setting.state;
  const main = join(setting.bundleDir, "azurite.cjs");
  const address = ["--blobHost", LOOPBACK, "--blobPort", String(ports.azure)];
  const args = [main, ...address, "--location", "azurite", "--silent", "--disableTelemetry", "--skipApiVersionCheck"];
  const env = { AZURITE_ACCOUNTS: `${azure.accountName}:${azure.accountKey}` };
  return { ...server(setting, "azurite", ports.azure, args, env), program: process.execPath };
}
