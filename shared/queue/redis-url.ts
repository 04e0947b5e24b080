import { Refusal } from "../errors.ts";

export interface RedisSettings {
  /** The server, or the Sentinels. */
  hosts: { host: string; port: number }[];
  /** Set when `hosts` are Sentinels: the name under which they know the primary. */
  sentinelName?: string;
  db: number;
  tls: boolean;
  caFile?: string;
  username?: string;
  password?: string;
  sentinelPassword?: string;
}

// The standard URL parser cannot take several hosts.
const URL_PARTS = /^redis(s)?(\+sentinel)?:\/\/(?:([^:/]*)(?::(.*))?@)?([^/@?#]+)((?:\/[^/?#]+)*)\/?$/;
const HOST_PARTS = /^(?:\[([\da-f:]+)\]|([\w.-]+))(?::(\d+))?$/i;

export function parseRedisUrl(url: string): RedisSettings {
  const [, tls, sentinel, username, password, hostList, path = ""] = URL_PARTS.exec(url) ?? [];
  if (!hostList) throw malformed();
  const hosts = hostList.split(",").map((text) => parseHost(text, sentinel ? 26_379 : 6379));
  const segments = path.split("/").slice(1);
  const sentinelName = sentinel && segments.shift();
  const db = segments.join("/") || "0";
  if (!/^\d+$/.test(db) || (sentinel ? !sentinelName : hosts.length > 1)) throw malformed();
  return {
    hosts,
    sentinelName,
    db: Number(db),
    tls: Boolean(tls),
    username: decode(username),
    password: decode(password),
  };
}

function parseHost(text: string, defaultPort: number): { host: string; port: number } {
  const [, bracketed, plain, digits] = HOST_PARTS.exec(text) ?? [];
  const host = bracketed ?? plain;
  const port = digits ? Number(digits) : defaultPort;
  if (!host || port < 1 || port > 65_535) throw malformed();
  return { host, port };
}

function decode(text: string | undefined): string | undefined {
  try {
    return text ? decodeURIComponent(text) : undefined;
  } catch {
    throw malformed();
  }
}

/** The message does not quote the URL, which may hold a password. */
function malformed(): Refusal {
  return new Refusal(
    "BadSetting",
    "REFLOAT_REDIS_URL is malformed. Set it to redis://HOST:PORT/DB, or to redis+sentinel://HOST:PORT,HOST:PORT/NAME/DB, " +
      "with rediss for TLS. A password can go in REFLOAT_REDIS_PASSWORD.",
  );
}
