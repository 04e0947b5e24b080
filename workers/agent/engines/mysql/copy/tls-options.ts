import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { isWholePacket, offersTls } from "../../../../../shared/engines/mysql/greeting.ts";
import type { Address } from "../../access.ts";
import type { CopyRequest } from "./engine.ts";

/** How a backup program reaches the member, with no less protection than the task's own session has. */
export interface ProgramConnection {
  address: Address;
  args: string[];
  close?(): void;
}

export type TlsRequest = Pick<CopyRequest, "address" | "session" | "authority">;

const LOOPBACK = "127.0.0.1";

export async function xtrabackupTls(request: TlsRequest, folder: string): Promise<ProgramConnection> {
  const { address, session, authority } = request;
  if (authority) return { address, args: ["--ssl-mode=VERIFY_CA", await authorityArgument(folder, authority)] };
  return { address, args: session.certificate ? ["--ssl-mode=REQUIRED"] : [] };
}

/** MariaDB's client insists on TLS only when it also checks the host's name, which a user's certificate may lack. */
export async function mariadbBackupTls(request: TlsRequest, folder: string): Promise<ProgramConnection> {
  const { address, session, authority } = request;
  const { certificate } = session;
  if (!certificate && !authority) return { address, args: [] };
  const args = ["--ssl", ...(authority ? [await authorityArgument(folder, authority)] : [])];
  if (authority && certificate?.checkHost(address.host))
    return { address, args: [...args, "--ssl-verify-server-cert"] };
  return { ...(await relayIfTlsIsOffered(address)), args: [...args, "--skip-ssl-verify-server-cert"] };
}

/** Gives the file's path. */
export async function writeAuthority(folder: string, authority: string): Promise<string> {
  const path = join(folder, "authority.pem");
  await writeFile(path, authority);
  return path;
}

async function authorityArgument(folder: string, authority: string): Promise<string> {
  return `--ssl-ca=${await writeAuthority(folder, authority)}`;
}

/** Passes connections on unread, but cuts one whose server offers no TLS before the client has said a word. */
async function relayIfTlsIsOffered(to: Address): Promise<Omit<ProgramConnection, "args">> {
  const sockets: Socket[] = [];
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ ...to, noDelay: true, keepAlive: true });
    sockets.push(near, far);
    near.on("error", () => {}).on("close", () => far.destroy());
    far.on("error", () => {}).on("close", () => near.end());
    let greeting = Buffer.alloc(0);
    far.on("data", function readGreeting(bytes) {
      greeting = Buffer.concat([greeting, bytes]);
      if (!isWholePacket(greeting)) return;
      far.off("data", readGreeting);
      if (!offersTls(greeting)) return void far.destroy();
      near.write(greeting);
      far.pipe(near).pipe(far);
    });
  });
  await once(server.listen(0, LOOPBACK), "listening");
  return {
    address: { host: LOOPBACK, port: (server.address() as AddressInfo).port },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
