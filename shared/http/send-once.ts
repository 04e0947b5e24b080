import http from "node:http";
import https from "node:https";
import { type EndpointRules, guarded } from "./endpoint-guard.ts";

export interface Outgoing {
  method?: string;
  headers?: Record<string, string>;
  body?: string | Buffer;
  signal: AbortSignal;
}

/** One request, on a connection of its own that is held to the rules. It follows no redirect. */
export function sendOnce(url: URL, rules: EndpointRules, request: Outgoing): Promise<http.IncomingMessage> {
  const { method, headers, body, signal } = request;
  const client = url.protocol === "https:" ? https : http;
  const agent = guarded(new client.Agent(), rules);
  const options = { method, headers: { ...headers, "user-agent": "refloat" }, agent, signal };
  return new Promise((resolve, reject) => void client.request(url, options, resolve).on("error", reject).end(body));
}
