import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

export type Gate = Awaited<ReturnType<typeof startGate>>;

/** Another loopback port for a server that other tests share. While it is shut, the server looks stopped. */
export async function startGate(endpointUrl: string) {
  const target = new URL(endpointUrl);
  const sockets = new Set<Socket>();
  const server = createServer((near) => {
    const far = connect(Number(target.port), target.hostname);
    for (const [one, other] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(one.setNoDelay());
      one.on("error", () => {}).on("close", () => sockets.delete(one) && other.destroy());
      one.pipe(other);
    }
  });
  const listen = (port: number) => once(server.listen(port, "127.0.0.1"), "listening");
  await listen(0);
  const { port } = server.address() as AddressInfo;
  return {
    endpointUrl: `http://127.0.0.1:${port}${target.pathname.replace(/\/$/, "")}`,
    open: () => listen(port),
    shut() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
