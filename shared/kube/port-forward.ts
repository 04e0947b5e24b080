import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { Writable } from "node:stream";
import type { KubeConfig } from "@kubernetes/client-node";
import { PortForward } from "@kubernetes/client-node/dist/portforward.js";
import { messageOf } from "../errors.ts";
import type { ObjectName } from "./kube-client.ts";

/** A load balancer before the API server may drop a connection that is silent for a minute, as during a long query. */
const PING_MS = 15_000;

export async function withPortForward<T>(
  config: KubeConfig,
  pod: ObjectName,
  port: number,
  use: (address: { host: string; port: number }) => Promise<T>,
): Promise<T> {
  let fault: string | undefined;
  const faults = new Writable({
    write(chunk, _encoding, done) {
      fault = String(chunk) || fault;
      done();
    },
  });
  const server = createServer(async (socket) => {
    socket.on("error", () => {});
    try {
      const tunnel = await new PortForward(config).portForward(pod.namespace, pod.name, [port], socket, faults, socket);
      if (typeof tunnel === "function") return;
      const pings = setInterval(() => tunnel.ping(), PING_MS).unref();
      tunnel.addEventListener("close", () => {
        clearInterval(pings);
        socket.end();
      });
      socket.on("close", () => tunnel.close());
    } catch (error) {
      // A WebSocket's failure is an event with a message, and no Error.
      fault = (error as { message?: string }).message ?? messageOf(error);
      socket.destroy();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    return await use({ host: "127.0.0.1", port: (server.address() as AddressInfo).port });
  } catch (error) {
    if (!fault) throw error;
    throw new Error(`Cannot forward a port to pod ${pod.name}, which takes the right to pods/portforward: ${fault}`);
  } finally {
    server.close();
  }
}
