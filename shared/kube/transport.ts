import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { KubeConfig } from "@kubernetes/client-node";
import { codeOf, messageOf } from "../errors.ts";
import { type KubeClient, KubeError } from "./kube-client.ts";
import { ServerClock } from "./server-clock.ts";

export interface ApiRequest {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  body?: object;
  contentType?: string;
}

/** HTTP to one API server. Both calls throw KubeError when it says no. */
export interface Transport {
  /** The whole answer, within a time limit. */
  send(request: ApiRequest): Promise<string>;
  /** An answer that streams until it ends or the signal aborts it. */
  open(request: ApiRequest, signal: AbortSignal): Promise<IncomingMessage>;
  now(): number;
  withPortForward: KubeClient["withPortForward"];
}

const TIMEOUT_MS = 15_000;
/** Shorter than the time after which load balancers forget an idle connection without telling either end. */
const IDLE_CONNECTION_MS = 30_000;
const MOST_ATTEMPTS = 4;

export function createTransport(config: KubeConfig, cluster: { server: string; proxyUrl?: string }): Transport {
  const protocol = cluster.server.startsWith("http:") ? http : https;
  const agent = new protocol.Agent({ keepAlive: true, maxFreeSockets: 16, timeout: IDLE_CONNECTION_MS });

  const clock = new ServerClock();

  async function exchange(request: ApiRequest, signal: AbortSignal): Promise<IncomingMessage | "stale"> {
    const url = new URL(cluster.server.replace(/\/$/, "") + request.path);
    for (const [name, value] of Object.entries(request.query ?? {})) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    const body = request.body && Buffer.from(JSON.stringify(request.body));
    const bodyHeaders = body && {
      "content-type": request.contentType ?? "application/json",
      "content-length": body.length,
    };
    const headers = { accept: "application/json, */*", "user-agent": "refloat", ...bodyHeaders };
    const options: https.RequestOptions = { method: request.method, headers, signal };
    // Asked each time, since a service account's token is rotated on disk.
    await config.applyToHTTPSOptions(options);
    // The library makes a new agent, and so a new TLS handshake, for every request.
    if (!cluster.proxyUrl) options.agent = agent;
    return new Promise((resolve, reject) => {
      const outgoing = protocol.request(url, options, resolve);
      outgoing.on("error", (error) => {
        if (outgoing.reusedSocket && codeOf(error) === "ECONNRESET" && request.method === "GET") resolve("stale");
        else reject(error);
      });
      outgoing.end(body);
    });
  }

  async function open(request: ApiRequest, signal: AbortSignal): Promise<IncomingMessage> {
    for (let attempt = 1; ; attempt++) {
      const response = await exchange(request, signal);
      // A kept-alive connection that the server had closed. The pool runs out of those, so the retries end.
      if (response === "stale") continue;
      clock.hear(response.headers.date);
      const status = response.statusCode ?? 0;
      if (status >= 200 && status < 300) return response;
      const answer = await text(response);
      if (status !== 429 || attempt >= MOST_ATTEMPTS) throw new KubeError(status, statusMessage(status, answer));
      await sleep(Math.min(Number(response.headers["retry-after"]) || 1, 3) * 1000, undefined, { signal });
    }
  }

  async function send(request: ApiRequest): Promise<string> {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    try {
      return await text(await open(request, signal));
    } catch (error) {
      if (error instanceof KubeError) throw error;
      const why = signal.aborted ? `no answer within ${TIMEOUT_MS / 1000} s` : messageOf(error);
      throw new Error(`Cannot reach the API server at ${cluster.server}: ${why}`, { cause: error });
    }
  }

  return {
    send,
    open,
    now: () => clock.now(),
    // Loaded late, since most processes never need a WebSocket.
    withPortForward: async (pod, port, use) =>
      (await import("./port-forward.ts")).withPortForward(config, pod, port, use),
  };
}

function statusMessage(status: number, answer: string): string {
  try {
    const { message } = JSON.parse(answer);
    if (typeof message === "string") return message;
  } catch {
    // Proxies, and the API server for a path that it does not know, answer in plain text.
  }
  return `The API server answered ${status}: ${answer.trim().slice(0, 200)}`;
}
