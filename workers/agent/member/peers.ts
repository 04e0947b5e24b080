import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { createServer, get, type Server } from "node:http";
import { json } from "node:stream/consumers";
import { AVAILABLE_PATH, MEMBER_PORT, type MemberInput, READY_PATH } from "./report.ts";

const PEER_TIMEOUT_MS = 5000;

export interface Peer {
  address: string;
  uuid: string;
}

/** What a ready member tells whoever asks. */
export interface Serving {
  /** The history that it serves. */
  uuid: string;
  takesClients: boolean;
}

export function httpStatus(path: string | undefined, serving: Serving | undefined): number {
  if (path === READY_PATH) return serving ? 200 : 503;
  if (path === AVAILABLE_PATH) return serving?.takesClients ? 200 : 503;
  return 404;
}

/** Answers the kubelet's probe, the proxies' checks and other members. */
export async function serveReadiness(cluster: string, now: () => Serving | undefined): Promise<Server> {
  const server = createServer((request, response) => {
    const serving = now();
    response.writeHead(httpStatus(request.url, serving)).end(JSON.stringify({ cluster, ...serving }));
  });
  await once(server.listen(MEMBER_PORT), "listening");
  return server;
}

/** The members that are part of a primary component right now. Those `known` are asked even if DNS fails. */
export async function servingPeers({ cluster, peers }: MemberInput, known: Peer[] = []): Promise<Peer[]> {
  // The name has no address until the first pod has one.
  const found = await lookup(peers, { all: true }).catch(() => []);
  const addresses = new Set([...found, ...known].map(({ address }) => address));
  const answers = await Promise.all([...addresses].map((address) => ask(address, cluster)));
  return answers.filter((peer) => peer !== undefined);
}

function ask(address: string, cluster: string): Promise<Peer | undefined> {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(PEER_TIMEOUT_MS);
    get({ host: address, port: MEMBER_PORT, path: READY_PATH, agent: false, signal }, async (response) => {
      const answer = (await json(response).catch(() => undefined)) as { cluster?: string; uuid?: string } | undefined;
      resolve(answer?.cluster === cluster && answer.uuid ? { address, uuid: answer.uuid } : undefined);
    }).on("error", () => resolve(undefined));
  });
}
