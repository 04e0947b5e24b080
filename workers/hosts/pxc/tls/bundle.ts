import { createPrivateKey, X509Certificate } from "node:crypto";
import { Refusal } from "../../../../shared/errors.ts";
import type { Secret } from "../../../../shared/resources/core.ts";
import type { Bundle, TlsUse } from "../../../agent/protocol/member-settings.ts";

export const SECRET_KEYS = { ca: "ca.crt", cert: "tls.crt", key: "tls.key" } as const;

const SERVER_AUTH = "1.3.6.1.5.5.7.3.1";
const CLIENT_AUTH = "1.3.6.1.5.5.7.3.2";
const CLOCK_SKEW_MS = 60_000;

export function secretText(secret: Secret | undefined, key: string): string {
  return Buffer.from(secret?.data?.[key] ?? "", "base64").toString();
}

export function secretData(texts: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, Buffer.from(text).toString("base64")]));
}

export function bundleIn(secret: Secret | undefined): Bundle {
  const { ca, cert, key } = SECRET_KEYS;
  return { ca: secretText(secret, ca), cert: secretText(secret, cert), key: secretText(secret, key) };
}

function blocksOf(pem: string): string[] {
  const blocks = pem.replaceAll("\r", "").match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  return (blocks ?? []).map((block) => `${block}\n`);
}

/** Joins PEM texts, with each certificate once, in order. */
export function joinPem(...texts: string[]): string {
  return [...new Set(texts.flatMap(blocksOf))].join("");
}

/** The certificates in a PEM text, or none if any cannot be read. */
export function certificatesIn(pem: string): X509Certificate[] {
  try {
    return blocksOf(pem).map((block) => new X509Certificate(block));
  } catch {
    return [];
  }
}

/** The chain from the certificate to a root in `ca`, which is the only kind of anchor that the servers accept. */
export function chainOf({ ca, cert }: Pick<Bundle, "ca" | "cert">): X509Certificate[] | undefined {
  const [leaf, ...links] = certificatesIn(cert);
  const trusted = certificatesIn(ca).sort((a, b) => Date.parse(b.validTo) - Date.parse(a.validTo));
  const signs = (issuer: X509Certificate, subject: X509Certificate): boolean =>
    issuer.subject === subject.issuer && subject.verify(issuer.publicKey);
  const chain: X509Certificate[] = [];
  for (let last = leaf; last; ) {
    const subject: X509Certificate = last;
    chain.push(subject);
    if (signs(subject, subject) && trusted.some(({ raw }) => raw.equals(subject.raw))) return chain;
    last = [...trusted, ...links].find((issuer) => issuer.ca && !chain.includes(issuer) && signs(issuer, subject));
  }
  return undefined;
}

/** When the first certificate of its chain ends. */
export function expiryOf(bundle: Pick<Bundle, "ca" | "cert">): number {
  return Math.min(...(chainOf(bundle) ?? []).map(({ validTo }) => Date.parse(validTo)));
}

/** Why a server could not use the bundle, if so. */
export function bundleFault(bundle: Bundle, use: TlsUse | "authority", now: number): string | undefined {
  const [leaf] = certificatesIn(bundle.cert);
  if (!leaf) return `${SECRET_KEYS.cert} holds no PEM certificate`;
  if (certificatesIn(bundle.ca).length === 0) return `${SECRET_KEYS.ca} holds no PEM certificate`;
  try {
    if (!leaf.checkPrivateKey(createPrivateKey(bundle.key))) return `${SECRET_KEYS.key} is not the certificate's key`;
  } catch {
    return `${SECRET_KEYS.key} holds no PEM key without a passphrase`;
  }
  if (!chainOf(bundle)) return `the certificate does not lead to a root in ${SECRET_KEYS.ca}`;
  if (Date.parse(leaf.validFrom) > now + CLOCK_SKEW_MS) return `the certificate is not valid before ${leaf.validFrom}`;
  if (expiryOf(bundle) <= now) return `it expired at ${new Date(expiryOf(bundle)).toISOString()}`;
  // A member both calls and answers the others.
  const needed = { authority: [], client: [SERVER_AUTH], cluster: [SERVER_AUTH, CLIENT_AUTH] }[use];
  if (!leaf.keyUsage || needed.every((usage) => leaf.keyUsage.includes(usage))) return undefined;
  return `the certificate's extended key usage lacks ${use === "cluster" ? "serverAuth or clientAuth" : "serverAuth"}`;
}

/** A bad certificate never reaches a member, which could then neither reload nor rejoin. */
export function checkedBundle(secret: Secret, use: TlsUse, now: number): Bundle {
  const bundle = bundleIn(secret);
  const fault = bundleFault(bundle, use, now);
  if (!fault) return { ...bundle, ca: joinPem(bundle.ca) };
  const mend = "Correct it, or delete it to have one issued.";
  throw new Refusal("InvalidCertificate", `Secret ${secret.metadata.name} is not used: ${fault}. ${mend}`);
}
