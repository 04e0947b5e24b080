import { isIP } from "node:net";
import { Refusal } from "../../../../shared/errors.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { parseDuration } from "../../../../shared/time/duration.ts";

const DEFAULTS = { caValidityDuration: "87600h", certValidityDuration: "8760h" };
const SHORTEST_MS = 60_000;
const LONGEST_MS = 100 * 365 * 86_400_000;
const SERVICES = ["pxc", "pxc-unready", "haproxy", "haproxy-replicas", "proxysql", "proxysql-unready"];
const HEADLESS = ["pxc", "proxysql-unready"];

/** What a cluster's certificates are to say, whoever issues them. */
export interface CertificateRequest {
  commonName: string;
  dnsNames: string[];
  ipAddresses: string[];
  validityMs: number;
  authorityValidityMs: number;
}

export function certificateRequest({ metadata, spec }: PxcCluster): CertificateRequest {
  const { name, namespace } = metadata;
  const given = spec?.tls?.SANs ?? [];
  const bad = given.findIndex((text) => !/^[!-~]{1,253}$/.test(text));
  if (bad >= 0) throw invalid(`SANs[${bad}] is ${JSON.stringify(given[bad])}. Give a DNS name in ASCII, or an address`);
  const exposed = spec?.pxc?.expose?.enabled ? Array.from({ length: spec.pxc.size ?? 3 }, (_, n) => `pxc-${n}`) : [];
  const hosts = [
    ...[...SERVICES, ...exposed].map((service) => `${name}-${service}`),
    ...HEADLESS.map((service) => `*.${name}-${service}`),
  ];
  const endings = ["", `.${namespace}`, `.${namespace}.svc`, `.${namespace}.svc.cluster.local`];
  const own = hosts.flatMap((host) => endings.map((ending) => host + ending));

  const duration = (field: keyof typeof DEFAULTS): number => {
    const text = spec?.tls?.[field] || DEFAULTS[field];
    const ms = parseDuration(text);
    if (ms && ms >= SHORTEST_MS && ms <= LONGEST_MS) return ms;
    throw invalid(`${field} is ${JSON.stringify(text)}. Write it like 2160h, from one minute to 100 years`);
  };
  const authorityValidityMs = duration("caValidityDuration");
  const validityMs = duration("certValidityDuration");
  if (spec?.tls?.certValidityDuration && validityMs > authorityValidityMs)
    throw invalid("certValidityDuration is longer than caValidityDuration. Shorten it");
  return {
    commonName: `${name}-pxc`,
    dnsNames: [...new Set([...own, ...given.filter((text) => !isIP(text))])],
    ipAddresses: given.filter((text) => isIP(text)),
    validityMs: Math.min(validityMs, authorityValidityMs),
    authorityValidityMs,
  };
}

function invalid(message: string): Refusal {
  return new Refusal("InvalidSpec", `spec.tls.${message}.`);
}
