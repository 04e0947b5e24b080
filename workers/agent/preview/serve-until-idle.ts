import { once } from "node:events";
import { type AddressInfo, connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { createServer } from "node:tls";
import { splice, tunnelOptions } from "../../../shared/crypto/tunnel.ts";
import { messageOf } from "../../../shared/errors.ts";
import type { ReadOnlyServer } from "../engines/engine.ts";
import type { Listening } from "../protocol/protocol.ts";

export interface Caller {
  clientCertificate: string;
  idleSeconds: number;
}

/**
 * Leads the caller's TLS connections, and nobody else's, to the server's socket. Returns once no byte has passed for
 * `idleSeconds` and no connected client waits for a statement.
 */
export async function serveUntilIdle(
  server: ReadOnlyServer,
  { clientCertificate, idleSeconds }: Caller,
  signal: AbortSignal,
  announce: (listening: Listening) => void,
): Promise<void> {
  // Imported here, so that no other task pays for loading the certificate library.
  const keys = await (await import("../../../shared/crypto/tunnel-keys.ts")).newTunnelKeys();
  const clients = new Set<Socket>();
  let usedAt = performance.now();
  const touch = (): void => {
    usedAt = performance.now();
  };
  const listener = createServer({ ...tunnelOptions(keys, clientCertificate), noDelay: true }, (client) => {
    const inner = connect(server.socket);
    clients.add(client.on("close", () => clients.delete(client)));
    splice(client, inner);
    for (const socket of [client, inner]) socket.on("data", touch);
  });
  const lost = new AbortController();
  server.ended.then(
    () => lost.abort(new Error("The server on the copy was shut down.")),
    (error) => lost.abort(new Error(`The server on the copy has ended: ${messageOf(error)}`)),
  );
  const stop = AbortSignal.any([signal, lost.signal]);
  try {
    await once(listener.listen(0, "127.0.0.1"), "listening");
    announce({ port: (listener.address() as AddressInfo).port, certificate: keys.cert });
    const remainingMs = (): number => usedAt + idleSeconds * 1000 - performance.now();
    while (remainingMs() > 0) {
      await sleep(remainingMs(), undefined, { signal: stop }).catch(() => stop.throwIfAborted());
      if (remainingMs() <= 0 && clients.size > 0 && (await server.isBusy())) touch();
    }
  } finally {
    listener.close();
    for (const client of clients) client.destroy();
  }
}
