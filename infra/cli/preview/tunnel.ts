import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { connect, type TLSSocket } from "node:tls";
import { splice, tunnelOptions } from "../../../shared/crypto/tunnel.ts";
import type { TunnelKeys } from "../../../shared/crypto/tunnel-keys.ts";
import { messageOf } from "../../../shared/errors.ts";
import type { PreviewEndpoint } from "../../../shared/resources/operations/preview.ts";
import type { Session } from "../session.ts";

/** Not under TMPDIR: a socket's whole path must fit in about 100 bytes. */
const FOLDER_PREFIX = "/tmp/refloat-sql-";
/** psql takes a socket's folder and a port, and makes the socket's name from those. */
const PORT = 5432;
const HANDSHAKE_MS = 30_000;

export interface Tunnel {
  /** A Unix socket in a folder that only this user can enter. `host` is that folder. */
  address: { host: string; port: number; socket: string };
  answers(): Promise<boolean>;
}

/** Runs `use` while a private socket leads to the copy. Any local user can reach a forwarded port, so TLS ends here. */
export function withTunnel<T>(
  { kube, namespace }: Pick<Session, "kube" | "namespace">,
  { pod, port, certificate }: PreviewEndpoint,
  keys: TunnelKeys,
  use: (tunnel: Tunnel) => Promise<T>,
): Promise<T> {
  const through = (address: { host: string; port: number }): Promise<T> =>
    withSocket(() => connect({ ...address, ...tunnelOptions(keys, certificate) }).setNoDelay(), use);
  return pod ? kube.withPortForward({ namespace, name: pod }, port, through) : through({ host: "127.0.0.1", port });
}

async function withSocket<T>(dial: () => TLSSocket, use: (tunnel: Tunnel) => Promise<T>): Promise<T> {
  const fault = await findFault(dial());
  if (fault) throw new Error(`The copy is open, but cannot be reached from here: ${fault}`);
  const folder = await mkdtemp(FOLDER_PREFIX);
  const socket = join(folder, `.s.PGSQL.${PORT}`);
  const listener = createServer((client) => splice(client, dial()));
  try {
    await once(listener.listen(socket), "listening");
    return await use({
      address: { host: folder, port: PORT, socket },
      answers: async () => !(await findFault(dial())),
    });
  } finally {
    listener.close();
    await rm(folder, { recursive: true, force: true });
  }
}

async function findFault(socket: TLSSocket): Promise<string | undefined> {
  try {
    await once(socket, "secureConnect", { signal: AbortSignal.timeout(HANDSHAKE_MS) });
    return undefined;
  } catch (error) {
    return messageOf(error);
  } finally {
    socket.destroy();
  }
}
