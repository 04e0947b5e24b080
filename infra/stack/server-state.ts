import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { readIfPresent } from "../../workers/platform/local/process-folder.ts";
import { type Home, writePrivateFile } from "./home.ts";
import { choosePorts, LOOPBACK } from "./ports.ts";

const PORT_NAMES = ["etcd", "etcdPeer", "kube", "valkey", "s3", "azure", "functions"] as const;

/** What a home keeps from one start to the next. */
export interface ServerState {
  ports: Record<(typeof PORT_NAMES)[number], number>;
  kubeToken: string;
  apiToken: string;
  valkeyPassword: string;
  s3: { accessKeyId: string; secretAccessKey: string };
  azure: { accountName: string; accountKey: string };
  /** Storage ports that were found taken, until the objects that name them have been rewritten. */
  formerPorts: { storage: "s3" | "azure"; port: number }[];
  samplesCreated: boolean;
}

/** How to reach the servers. Plain JSON, with credentials in it. */
export interface ServerAccess {
  kubeconfig: string;
  redisUrl: string;
  s3: ServerState["s3"] & { endpointUrl: string; region: string };
  azure: ServerState["azure"] & { endpointUrl: string };
}

/** The saved state, or a new one, with ports that are free now. */
export async function prepareState(home: Home): Promise<ServerState> {
  const text = readIfPresent(home.stateFile);
  const saved: ServerState | undefined = text ? JSON.parse(text) : undefined;
  const ports = await choosePorts(PORT_NAMES, saved?.ports);
  const state = { ...(saved ?? newState()), ports };
  for (const storage of ["s3", "azure"] as const) {
    if (saved && saved.ports[storage] !== ports[storage])
      state.formerPorts.push({ storage, port: saved.ports[storage] });
  }
  saveState(home, state);
  return state;
}

export function saveState(home: Home, state: ServerState): void {
  writePrivateFile(home.stateFile, JSON.stringify(state, null, 2));
}

export function accessTo(home: Home, { ports, valkeyPassword, s3, azure }: ServerState): ServerAccess {
  return {
    kubeconfig: join(home.servers, "kubeconfig"),
    redisUrl: `redis://:${valkeyPassword}@${LOOPBACK}:${ports.valkey}`,
    s3: { ...s3, endpointUrl: httpUrl(ports.s3), region: "us-east-1" },
    azure: { ...azure, endpointUrl: `${httpUrl(ports.azure)}/${azure.accountName}` },
  };
}

export function httpUrl(port: number): string {
  return `http://${LOOPBACK}:${port}`;
}

function newState(): Omit<ServerState, "ports"> {
  const random = (bytes: number): string => randomBytes(bytes).toString("hex");
  return {
    kubeToken: random(24),
    apiToken: random(24),
    valkeyPassword: random(24),
    s3: { accessKeyId: random(10), secretAccessKey: random(20) },
    azure: { accountName: "refloat", accountKey: randomBytes(64).toString("base64") },
    formerPorts: [],
    samplesCreated: false,
  };
}
