import { createPrivateKey, createPublicKey, generateKeyPair, randomBytes, webcrypto } from "node:crypto";
import { promisify } from "node:util";
import type { X509CertificateCreateParamsBase } from "@peculiar/x509";
import { x509 } from "../../../../shared/crypto/x509.ts";
import type { Bundle } from "../../../agent/protocol/member-settings.ts";
import type { CertificateRequest } from "./request.ts";

/** RSA, since some servers' and clients' default ciphers take nothing else. */
const ALGORITHM = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };
/** Certificates are backdated by this much, for peers whose clocks are behind. */
const BACKDATED_MS = 3_600_000;

const { KeyUsageFlags: Usage, ExtendedKeyUsage } = x509;

/** Renewing keeps the name and the key, so the old certificate and the new vouch for the same members. */
export async function issueAuthority(name: string, validityMs: number, now: number, renewed?: Bundle): Promise<Bundle> {
  const key = renewed?.key ?? (await newKey());
  const keys = await importKeys(key);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...common(validityMs, now),
    // Two authorities of one name would be mistaken for each other while both are trusted.
    name: renewed
      ? new x509.X509Certificate(renewed.cert).subjectName
      : [{ CN: [`${name} authority ${randomBytes(4).toString("hex")}`] }],
    keys,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(Usage.keyCertSign | Usage.cRLSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  const cert = `${certificate.toString("pem")}\n`;
  return { ca: cert, cert, key };
}

export async function issueCertificate(authority: Bundle, request: CertificateRequest, now: number): Promise<Bundle> {
  const key = await newKey();
  const [{ publicKey }, signer] = await Promise.all([importKeys(key), importKeys(authority.key)]);
  const certificate = await x509.X509CertificateGenerator.create({
    ...common(request.validityMs, now),
    subject: [{ CN: [request.commonName] }],
    issuer: new x509.X509Certificate(authority.cert).subjectName,
    publicKey,
    signingKey: signer.privateKey,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(Usage.digitalSignature | Usage.keyEncipherment, true),
      new x509.ExtendedKeyUsageExtension([ExtendedKeyUsage.serverAuth, ExtendedKeyUsage.clientAuth]),
      new x509.SubjectAlternativeNameExtension([
        ...request.dnsNames.map((value) => ({ type: "dns" as const, value })),
        ...request.ipAddresses.map((value) => ({ type: "ip" as const, value })),
      ]),
      await x509.SubjectKeyIdentifierExtension.create(publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(signer.publicKey),
    ],
  });
  return { ca: authority.cert, cert: `${certificate.toString("pem")}\n`, key };
}

function common(validityMs: number, now: number): X509CertificateCreateParamsBase {
  return {
    // The first byte keeps the serial number positive.
    serialNumber: `01${randomBytes(15).toString("hex")}`,
    notBefore: new Date(now - BACKDATED_MS),
    notAfter: new Date(now + validityMs),
    signingAlgorithm: ALGORITHM,
  };
}

async function newKey(): Promise<string> {
  const { privateKey } = await promisify(generateKeyPair)("rsa", { modulusLength: 2048 });
  return String(privateKey.export({ type: "pkcs8", format: "pem" }));
}

async function importKeys(pem: string): Promise<webcrypto.CryptoKeyPair> {
  const { subtle } = webcrypto;
  const secret = createPrivateKey(pem).export({ type: "pkcs8", format: "der" });
  const open = createPublicKey(pem).export({ type: "spki", format: "der" });
  return {
    privateKey: await subtle.importKey("pkcs8", secret, ALGORITHM, false, ["sign"]),
    publicKey: await subtle.importKey("spki", open, ALGORITHM, true, ["verify"]),
  };
}
