import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import { Agent, type RequestOptions, request } from "node:https";
import type { AddressInfo } from "node:net";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";

export interface ApiCall {
  caller: string;
  method: string;
  path: string;
}

/** It may refuse a call before the server sees it, or act once the server has answered and before the caller knows. */
export interface ApiRule {
  throttles?(call: ApiCall): boolean;
  answered?(call: ApiCall): "lose reply" | undefined;
}

const EXPIRED = { type: "ERROR", object: { kind: "Status", code: 410, message: "too old resource version" } };

/** Stands between Refloat's processes and the real API server. */
export async function startApiProxy(kubeconfig: string) {
  const real = new KubeConfig();
  real.loadFromFile(kubeconfig);
  const login: RequestOptions = {};
  await real.applyToHTTPSOptions(login);
  const agent = new Agent({ keepAlive: true });
  const rules = new Set<ApiRule>();
  /** Each open watch, and the way to cut it off from the server. */
  const watches = new Map<ServerResponse, () => void>();

  const server = createServer((incoming, response) => {
    const [, caller = "", path = ""] = /^\/(\w+)(.*)$/.exec(incoming.url ?? "") ?? [];
    const call = { caller, method: incoming.method ?? "", path };
    if ([...rules].some((rule) => rule.throttles?.(call))) {
      incoming.resume();
      return void response.writeHead(429, { "retry-after": "1" }).end("Too many requests, please try again later.");
    }
    const { host, ...headers } = incoming.headers;
    const options = { ...login, agent, method: call.method, headers: { ...headers, ...login.headers } };
    const outgoing = request(real.getCurrentCluster()?.server + path, options, (answer) => {
      answer.on("error", () => response.destroy());
      if ([...rules].map((rule) => rule.answered?.(call)).includes("lose reply")) return void response.destroy();
      response.writeHead(answer.statusCode ?? 502, answer.headers);
      if (!/[?&]watch=true/.test(path) || answer.statusCode !== 200) return void answer.pipe(response);
      response.flushHeaders();
      let [partial, isCut] = ["", false];
      watches.set(response, () => {
        isCut = true;
      });
      answer.setEncoding("utf8").on("data", (chunk: string) => {
        const text = partial + chunk;
        partial = text.slice(text.lastIndexOf("\n") + 1);
        if (!isCut) response.write(text.slice(0, text.length - partial.length));
      });
      answer.on("end", () => response.end());
    });
    outgoing.on("error", () => response.destroy());
    response.on("close", () => {
      watches.delete(response);
      if (!response.writableFinished) outgoing.destroy();
    });
    incoming.pipe(outgoing);
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    rules,
    /** The open watches hear nothing more. The function that it returns tells them that their place has expired. */
    deafenWatches() {
      const open = [...watches];
      for (const [, cut] of open) cut();
      return () =>
        open.filter(([response]) => !response.writableEnded && response.end(`${JSON.stringify(EXPIRED)}\n`)).length;
    },
    /** Writes a kubeconfig whose calls the rules see as this caller's. */
    kubeconfigFor(name: string) {
      const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}/${name}`;
      const config = {
        "current-context": name,
        clusters: [{ name, cluster: { server: address, "insecure-skip-tls-verify": true } }],
        users: [{ name, user: {} }],
        contexts: [{ name, context: { cluster: name, user: name } }],
      };
      writeFileSync(`${kubeconfig}-${name}`, JSON.stringify(config));
      return `${kubeconfig}-${name}`;
    },
    close: () => server.close().closeAllConnections(),
  };
}
