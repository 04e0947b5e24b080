import type { Socket } from "node:net";
import { pipeline } from "node:stream";
import type { ConnectionOptions, TlsOptions } from "node:tls";
import type { TunnelKeys } from "./tunnel-keys.ts";

/** For either end of a tunnel. It trusts the other end's one certificate, which names no host. */
export function tunnelOptions(own: TunnelKeys, peerCertificate: string): TlsOptions & ConnectionOptions {
  // Without `ca`, Node would trust every public authority.
  if (!peerCertificate) throw new Error("The certificate of the tunnel's other end is missing");
  return {
    ...own,
    ca: peerCertificate,
    minVersion: "TLSv1.3",
    requestCert: true,
    rejectUnauthorized: true,
    checkServerIdentity: () => undefined,
  };
}

/** Passes bytes both ways until either socket ends. The programs at the two ends report a broken connection. */
export function splice(one: Socket, other: Socket): void {
  pipeline(one, other, () => {});
  pipeline(other, one, () => {});
}
