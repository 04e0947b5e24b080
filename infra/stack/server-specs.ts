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
const cleanEnv = (folder: string): NodeJS.ProcessEnv => ({ PATH: process.env.PATH, HOME: folder });

// etcd holds every Secret, so other users of the machine are kept out by a client certificate.
export function etcd({ folder, serversBin, state: { ports } }: Setting): ServerSpec {
  const clientUrl = `https://${LOOPBACK}:${ports.etcd}`;
  const peerUrl = `https://${LOOPBACK}:${ports.etcdPeer}`;
  const tls = (side: string): Record<string, string | boolean> => ({
    [`${side}cert-file`]: "tls.crt",
    [`${side}key-file`]: "tls.key",
    [`${side}trusted-ca-file`]: "tls.crt",
    [`${side}client-cert-auth`]: true,
  });
  return {
    name: "etcd",
    port: ports.etcd,
    program: join(serversBin, "etcd"),
    args: flags({
      "data-dir": "etcd",
      "listen-client-urls": clientUrl,
      "advertise-client-urls": clientUrl,
      "listen-peer-urls": peerUrl,
      "initial-advertise-peer-urls": peerUrl,
      "initial-cluster": `default=${peerUrl}`,
      "enable-grpc-gateway": false,
      ...tls(""),
      ...tls("peer-"),
    }),
    env: { ...cleanEnv(folder), ...(process.arch === "arm64" && { ETCD_UNSUPPORTED_ARCH: "arm64" }) },
    cwd: folder,
  };
}

export function kubeApiserver({ folder, serversBin, state: { ports } }: Setting): ServerSpec {
  return {
    name: "kube-apiserver",
    port: ports.kube,
    program: join(serversBin, "kube-apiserver"),
    args: flags({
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
    }),
    env: cleanEnv(folder),
    cwd: folder,
  };
}

export function valkey({ folder, serversBin, state }: Setting): ServerSpec {
  return {
    name: "valkey",
    port: state.ports.valkey,
    program: join(serversBin, "valkey-server"),
    args: ["./valkey.conf"],
    env: cleanEnv(folder),
    cwd: folder,
  };
}

export function minio({ folder, serversBin, state: { ports, s3 } }: Setting): ServerSpec {
  return {
    name: "minio",
    port: ports.s3,
    program: join(serversBin, "minio"),
    args: ["server", "--quiet", `--address=${LOOPBACK}:${ports.s3}`, "./minio"],
    env: {
      ...cleanEnv(folder),
      MINIO_ROOT_USER: s3.accessKeyId,
      MINIO_ROOT_PASSWORD: s3.secretAccessKey,
      MINIO_BROWSER: "off",
      MINIO_UPDATE: "off",
      MINIO_CALLHOME_ENABLE: "off",
    },
    cwd: folder,
  };
}

export function azurite({ folder, bundleDir, state: { ports, azure } }: Setting): ServerSpec {
  const main = join(bundleDir, "azurite.cjs");
  const address = ["--blobHost", LOOPBACK, "--blobPort", String(ports.azure)];
  return {
    name: "azurite",
    port: ports.azure,
    program: process.execPath,
    args: [main, ...address, "--location", "azurite", "--silent", "--disableTelemetry", "--skipApiVersionCheck"],
    env: { ...cleanEnv(folder), AZURITE_ACCOUNTS: `${azure.accountName}:${azure.accountKey}` },
    cwd: folder,
  };
}
