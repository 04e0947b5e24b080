import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { createServer, get, type Server } from "node:http";
import { json } from "node:stream/consumers";
import {
  ALIVE_PATH,
  AVAILABLE_PATH,
  MEMBER_PORT,
  type MemberInput,
  READY_PATH,
  SYNCED_PATH,
} from "../protocol/member-report.ts";

const PEER_TIMEOUT_MS = 5000;

export interface Peer {
  address: string;
  uuid: string;
  identity?: number;
}

/** What a member tells whoever asks. */
export interface PeerStatus {
  /** The history that it serves, while it is ready. */
  uuid?: string;
  takesClients?: boolean;
  synced?: boolean;
  /** The member's server has served, and runs, but does not answer. */
  stuck?: boolean;
  identity?: number;
  /** The member runs replication channels, or is about to. */
  replicating?: boolean;
}

export function httpStatus(path: string | undefined, { uuid, takesClients, synced, stuck }: PeerStatus): number {
  if (path === READY_PATH) return uuid ? 200 : 503;
  if (path === ALIVE_PATH) return stuck ? 503 : 200;
  if (path !== AVAILABLE_PATH && path !== SYNCED_PATH) return 404;
  if (!uuid || !takesClients) return 503;
  return path === SYNCED_PATH && !synced ? 404 : 200;
}

/** Answers the kubelet's probes, the proxies' checks and other members. */
export async function serveReadiness(cluster: string, now: () => PeerStatus): Promise<Server> {
  const server = createServer((request, response) => {
    const peerStatus = now();
    response.writeHead(httpStatus(request.url, peerStatus)).end(JSON.stringify({ cluster, ...peerStatus }));
  });
  await once(server.listen(MEMBER_PORT), "listening");
  return server;
}

type Answer = PeerStatus & { address: string };

/** The members that are part of a primary component right now. Those `known` are asked even if DNS fails. */
export async function servingPeers(input: MemberInput, known: Peer[] = []): Promise<Peer[]> {
  const answers = await askMembers(input, known);
  return answers.flatMap(({ address, uuid, identity }) => (uuid ? [{ address, uuid, identity }] : []));
}

/** Every member that answers, this one too. */
export async function askMembers({ cluster, peers }: MemberInput, known: Peer[] = []): Promise<Answer[]> {
  // The name has no address until the first pod has one.
  const found = await lookup(peers, { all: true }).catch(() => []);
  const addresses = new Set([...found, ...known].map(({ address }) => address));
  const answers = await Promise.all([...addresses].map((address) => ask(address, cluster)));
  return answers.filter((answer) => answer !== undefined);
}

function ask(address: string, cluster: string): Promise<Answer | undefined> {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(PEER_TIMEOUT_MS);
    get({ host: address, port: MEMBER_PORT, path: READY_PATH, agent: false, signal }, async (response) => {
      const answer = (await json(response).catch(() => undefined)) as (PeerStatus & { cluster?: string }) | undefined;
      resolve(answer?.cluster === cluster ? { ...answer, address } : undefined);
    }).on("error", () => resolve(undefined));
  });
}
