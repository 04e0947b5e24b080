import http from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import { rootCertificates } from "node:tls";
import { type EndpointRules, guarded } from "../http/endpoint-guard.ts";

export interface ConnectionOptions {
  endpointUrl?: string;
  verifyTLS: boolean;
  /** PEM certificates, trusted beside the usual authorities. */
  caBundle?: string;
  stallMs: number;
  rules: EndpointRules;
}

/** A pool of kept-alive connections that drops any on which no byte moves, whatever the request's phase. */
export function connectionPool({ endpointUrl, verifyTLS, caBundle, stallMs, rules }: ConnectionOptions): http.Agent {
  const options = { keepAlive: true, timeout: stallMs };
  const pool = endpointUrl?.startsWith("http:")
    ? new http.Agent(options)
    : new https.Agent({
        ...options,
        rejectUnauthorized: verifyTLS,
        ...(caBundle && { ca: [...rootCertificates, caBundle] }),
      });
  // Node only announces a timeout; it leaves a busy socket open.
  const factory = pool as unknown as { createConnection(...args: unknown[]): Socket };
  const connect = factory.createConnection.bind(pool);
  factory.createConnection = (...args): Socket => {
    const socket = connect(...args);
    return socket.on("timeout", () => {
      socket.destroy(Object.assign(new Error(`no byte moved for ${stallMs / 1000} s`), { code: "ETIMEDOUT" }));
    });
  };
  return guarded(pool, rules);
}
