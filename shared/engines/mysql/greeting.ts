import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { connect as connectTls, type DetailedPeerCertificate } from "node:tls";
import { Refusal } from "../../errors.ts";

/** What a server shows before anybody signs in: the root of its certificate's chain as PEM, or that it has no TLS. */
export type Shown = { authority: string } | { withoutTls: "mysql" | "mariadb" };

const PACKET_HEADER = 4;
const ERROR_PACKET = 0xff;
const CLIENT_PROTOCOL_41 = 0x200;
const CLIENT_SSL = 0x800;
/** In a greeting, between the version's end and the capabilities: the connection's id, a nonce and a filler. */
const BEFORE_CAPABILITIES = 13;
const TLS_REQUEST_BYTES = 32;

export function isWholePacket(bytes: Buffer): boolean {
  return bytes.length >= PACKET_HEADER && bytes.length >= PACKET_HEADER + bytes.readUIntLE(0, 3);
}

export function offersTls(greeting: Buffer): boolean {
  const versionEnd = greeting.indexOf(0, PACKET_HEADER + 1);
  const at = versionEnd + 1 + BEFORE_CAPABILITIES;
  const end = PACKET_HEADER + greeting.readUIntLE(0, 3);
  return versionEnd > 0 && at + 2 <= end && (greeting.readUInt16LE(at) & CLIENT_SSL) !== 0;
}

/** Sends no name and no password. The answer is only as good as the path to `address`. */
export async function readShown(address: { host: string; port: number }, signal: AbortSignal): Promise<Shown> {
  const socket = connect({ ...address, signal });
  try {
    const greeting = await firstPacket(socket);
    if (greeting[PACKET_HEADER] === ERROR_PACKET) throw new Error(greeting.toString("utf8", PACKET_HEADER + 3));
    if (!offersTls(greeting)) return { withoutTls: greeting.includes("MariaDB") ? "mariadb" : "mysql" };
    socket.write(tlsRequest());
    const secure = connectTls({ socket, rejectUnauthorized: false }).on("error", () => {});
    await once(secure, "secureConnect", { signal });
    return { authority: rootOf(secure.getPeerCertificate(true)) };
  } finally {
    socket.destroy();
  }
}

function firstPacket(socket: Socket): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    let packet = Buffer.alloc(0);
    socket.on("error", reject).on("close", () => reject(new Error("the connection was closed")));
    socket.on("data", function add(bytes) {
      packet = Buffer.concat([packet, bytes]);
      if (!isWholePacket(packet)) return;
      socket.off("data", add);
      resolve(packet);
    });
  });
}

function tlsRequest(): Buffer {
  const packet = Buffer.alloc(PACKET_HEADER + TLS_REQUEST_BYTES);
  packet.writeUIntLE(TLS_REQUEST_BYTES, 0, 3);
  // The packet's number, after the greeting's 0.
  packet[3] = 1;
  packet.writeUInt32LE(CLIENT_PROTOCOL_41 | CLIENT_SSL, PACKET_HEADER);
  // A character set that every server has: latin1.
  packet[PACKET_HEADER + 8] = 8;
  return packet;
}

/** The backup programs accept only a chain that ends in a certificate which signed itself. */
function rootOf(certificate: DetailedPeerCertificate): string {
  const { issuerCertificate: issuer, raw } = certificate;
  if (issuer && issuer !== certificate) return rootOf(issuer);
  const root = new X509Certificate(raw);
  if (root.verify(root.publicKey)) return root.toString();
  throw new Refusal("AuthorityUnknown", "it does not show who signed its certificate");
}
