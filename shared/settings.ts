import { resolve } from "node:path";
import { Refusal } from "./errors.ts";
import { readEndpointHosts } from "./http/endpoint-hosts.ts";
import { HOST_PATTERN_FORM, type HostPattern, parseHostPattern } from "./http/host-pattern.ts";
import type { ObjectName } from "./kube/kube-client.ts";
import { parseRedisUrl, type RedisSettings } from "./queue/redis-url.ts";
import { KIND_QUEUES, OPT_IN_QUEUES } from "./queue/work-key.ts";
import { CLUSTER_API_VERSIONS, type ClusterApiVersion } from "./resources/fleet/cluster-api.ts";

export interface ListenAddress {
  host: string;
  port: number;
}

/** docs/settings.md describes each setting. */
export interface Settings {
  /** Empty means every namespace. */
  namespaces: string[];
  disabledKinds: string[];
  /** The kinds that are off by default and have been turned on. */
  enabledKinds: string[];
  clusterApiVersion: ClusterApiVersion;
  /** Where Cluster API's own controller runs, if it does. */
  clusterApiNamespace: string;
  /** The kinds that Refloat applies to a binding's members itself. Empty leaves that to Karmada. */
  applyKinds: string[];
  /** The Lease of Karmada's controller manager, unless Refloat is to serve bindings beside it. */
  karmadaLease?: ObjectName;
  /** Where a Percona operator runs that serves other namespaces than its own. */
  perconaNamespaces: string[];
  /** Where a Crunchy operator runs that serves other namespaces than its own. */
  crunchyNamespaces: string[];
  logLevel: "debug" | "info" | "warn" | "error";
  logStructured: boolean;
  /** Only the two long-running processes need it. */
  redis?: RedisSettings;
  /** Empty means that no alert is sent. */
  webhookHosts: HostPattern[];
  queuePrefix: string;
  platform: "local" | "kubernetes";
  /** An absolute path. */
  home: string;
  listen?: ListenAddress;
  resyncSeconds: number;
  leaderNamespace?: string;
  /** The administrator's API token. */
  token?: string;
  events: "watch" | "cloudevents";
  eventsToken?: string;
  metricsToken?: string;
  idleSeconds: number;
}

type Env = Record<string, string | undefined>;

/** How one setting's text is read. `parse` returns undefined for text that is not what is `expected`. */
interface Format<T> {
  expected: string;
  parse(text: string): T | undefined;
}

/** An empty variable counts as unset. A bad one is a Refusal that says what it takes. */
export function readSettings(env: Env): Settings {
  // The endpoint hosts are read where they are used. This call only makes a bad value stop the process at its start.
  readEndpointHosts(env);
  const read = <T>(name: string, format: Format<T>): T | undefined => {
    const text = env[name]?.trim();
    if (!text) return undefined;
    const value = format.parse(text);
    if (value === undefined) throw new Refusal("BadSetting", `${name} is "${text}". Set it to ${format.expected}.`);
    return value;
  };
  return {
    namespaces: read("WATCH_NAMESPACE", listOf(namespaceName)) ?? [],
    disabledKinds: read("REFLOAT_DISABLED_KINDS", listOf(oneOf(...KIND_QUEUES.keys()))) ?? [],
    enabledKinds: read("REFLOAT_ENABLED_KINDS", listOf(oneOf(...OPT_IN_QUEUES.keys()))) ?? [],
    clusterApiVersion: read("REFLOAT_CLUSTER_API_VERSION", oneOf(...CLUSTER_API_VERSIONS)) ?? "v1alpha4",
    clusterApiNamespace: read("REFLOAT_CLUSTER_API_NAMESPACE", namespaceName) ?? "capi-system",
    applyKinds: read("REFLOAT_APPLY_KINDS", listOf(kindName)) ?? [],
    karmadaLease: (read("REFLOAT_KARMADA_LEASE", leaseOrNone) ?? [KARMADA_LEASE])[0],
    perconaNamespaces: read("REFLOAT_PERCONA_NAMESPACES", listOf(namespaceName)) ?? [],
    crunchyNamespaces: read("REFLOAT_CRUNCHY_NAMESPACES", listOf(namespaceName)) ?? [],
    logLevel: read("LOG_LEVEL", logLevel) ?? "info",
    logStructured: read("LOG_STRUCTURED", trueOrFalse) ?? false,
    redis: readRedis(env),
    webhookHosts: read("REFLOAT_WEBHOOK_HOSTS", listOf(hostPattern)) ?? [],
    queuePrefix: read("REFLOAT_QUEUE_PREFIX", matching(/^[\w.-]+$/, "letters, digits, dots and dashes")) ?? "refloat",
    platform: read("REFLOAT_PLATFORM", oneOf("local", "kubernetes")) ?? "local",
    home: resolve(env.REFLOAT_HOME || ".refloat"),
    listen: read("REFLOAT_LISTEN", listenAddress),
    resyncSeconds: read("REFLOAT_RESYNC_SECONDS", wholeNumber(1, 86_400)) ?? 300,
    leaderNamespace: read("REFLOAT_LEADER_NAMESPACE", namespaceName),
    token: readToken(env, "REFLOAT_TOKEN"),
    events: read("REFLOAT_EVENTS", oneOf("watch", "cloudevents")) ?? "watch",
    eventsToken: readToken(env, "REFLOAT_EVENTS_TOKEN"),
    metricsToken: readToken(env, "REFLOAT_METRICS_TOKEN"),
    idleSeconds: read("REFLOAT_IDLE_SECONDS", wholeNumber(0, 86_400)) ?? 0,
  };
}

/** Reads a token. A refusal does not quote the value. */
function readToken(env: Env, name: string): string | undefined {
  const token = env[name]?.trim();
  if (!token || /^[!-~]{16,}$/.test(token)) return token || undefined;
  const mend = 'Set it to 16 or more printable characters, such as the output of "openssl rand -hex 24".';
  throw new Refusal("BadSetting", `${name} is too short, or holds a space. ${mend}`);
}

function readRedis(env: Env): RedisSettings | undefined {
  const url = env.REFLOAT_REDIS_URL?.trim();
  if (!url) return undefined;
  const redis = parseRedisUrl(url);
  const caFile = env.REFLOAT_REDIS_CA_FILE || undefined;
  if (caFile && !redis.tls) {
    throw new Refusal(
      "BadSetting",
      "REFLOAT_REDIS_CA_FILE is set, but REFLOAT_REDIS_URL does not use TLS. Start the URL with rediss, or unset the file.",
    );
  }
  return {
    ...redis,
    caFile,
    password: env.REFLOAT_REDIS_PASSWORD || redis.password,
    sentinelPassword: env.REFLOAT_REDIS_SENTINEL_PASSWORD || undefined,
  };
}

function matching(pattern: RegExp, expected: string): Format<string> {
  return { expected, parse: (text) => (pattern.test(text) ? text : undefined) };
}

function oneOf<Word extends string>(...words: Word[]): Format<Word> {
  return {
    expected: `one of ${words.join(", ")}`,
    parse: (text) => words.find((word) => word.toLowerCase() === text.toLowerCase()),
  };
}

function wholeNumber(least: number, most: number): Format<number> {
  return {
    expected: `a whole number from ${least} to ${most}`,
    parse: (text) => (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most ? Number(text) : undefined),
  };
}

function listOf<T>(item: Format<T>): Format<T[]> {
  return {
    expected: `a comma-separated list, each item ${item.expected}`,
    parse(text) {
      const items = text.split(",").map((part) => part.trim());
      const values = items.filter(Boolean).map(item.parse);
      return values.length > 0 && values.every((value) => value !== undefined) ? [...new Set(values)] : undefined;
    },
  };
}

const namespaceName = matching(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, "a namespace's name");

const kindName = matching(/^[A-Z][A-Za-z0-9]*(\.[a-z0-9.-]+)?$/, "KIND or KIND.GROUP, such as Backup");

const KARMADA_LEASE = { namespace: "karmada-system", name: "karmada-controller-manager" };

const leaseOrNone: Format<ObjectName[]> = {
  expected: "NAMESPACE/NAME, or none",
  parse(text) {
    const [, namespace, name] = /^([a-z0-9-]+)\/([a-z0-9.-]+)$/.exec(text) ?? [];
    if (namespace && name) return [{ namespace, name }];
    return text.toLowerCase() === "none" ? [] : undefined;
  },
};

const hostPattern: Format<HostPattern> = {
  expected: `${HOST_PATTERN_FORM}, such as hooks.slack.com`,
  parse: parseHostPattern,
};

const logLevel: Format<Settings["logLevel"]> = {
  expected: "DEBUG, INFO, WARN or ERROR",
  parse: (text) => oneOf("debug", "info", "warn", "error").parse(text.replace(/^verbose$/i, "debug")),
};

const trueOrFalse: Format<boolean> = {
  expected: "true or false",
  parse(text) {
    if (/^(1|t|true)$/i.test(text)) return true;
    return /^(0|f|false)$/i.test(text) ? false : undefined;
  },
};

const listenAddress: Format<ListenAddress> = {
  expected: "HOST:PORT, such as 0.0.0.0:8080",
  parse(text) {
    const [, bracketed, plain, digits] = /^(?:\[([\da-f:]+)\]|([\w.-]*)):(\d+)$/i.exec(text) ?? [];
    const port = wholeNumber(0, 65_535).parse(digits ?? "");
    return port === undefined ? undefined : { host: bracketed ?? (plain || "0.0.0.0"), port };
  },
};
