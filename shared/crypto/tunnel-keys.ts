import { KeyObject, randomUUID, webcrypto } from "node:crypto";
import { x509 } from "./x509.ts";

/** One end of a tunnel, as PEM and under the names that node:tls takes. The key never leaves its process. */
export interface TunnelKeys {
  cert: string;
  key: string;
}

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

export async function newTunnelKeys(): Promise<TunnelKeys> {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: `CN=refloat tunnel ${randomUUID()}`,
    keys,
    signingAlgorithm: ALGORITHM,
    // The key ends with its process, so dates would add only a way for a wrong clock to break the tunnel.
    notBefore: new Date("2000-01-01"),
    notAfter: new Date("9999-12-31"),
  });
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" });
  return { cert: certificate.toString("pem"), key: String(key) };
}
