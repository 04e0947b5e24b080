import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:https";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { parse, stringify } from "yaml";

/** A load balancer in front of the real API server. It records requests, and can lose that server in two ways. */
export async function startGateway(kubeconfigFile: string) {
  const [cert, key] = ["tls.crt", "tls.key"].map((name) => readFileSync(join(dirname(kubeconfigFile), name)));
  const config = parse(readFileSync(kubeconfigFile, "utf8"));
  const target: string = config.clusters[0].cluster.server;
  const requests: string[] = [];
  let fault: "hang up" | "not found" | undefined;

  const server = createServer({ cert, key }, (incoming, response) => {
    const { method, url = "", headers } = incoming;
    requests.push(`${method} ${url}`);
    if (fault === "hang up") return response.destroy();
    if (fault === "not found") return response.writeHead(404).end("no such backend");
    const outgoing = request(target + url, { method, headers, ca: cert }, (answer) => {
      response.writeHead(answer.statusCode ?? 502).flushHeaders();
      answer.pipe(response);
    });
    outgoing.on("error", () => response.destroy());
    response.on("close", () => outgoing.destroy());
    incoming.pipe(outgoing);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  config.clusters[0].cluster.server = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    kubeconfig: stringify(config),
    requests,
    setFault(next: typeof fault) {
      fault = next;
      server.closeAllConnections();
    },
  };
}
