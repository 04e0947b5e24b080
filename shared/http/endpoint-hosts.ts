import { Refusal } from "../errors.ts";
import { HOST_PATTERN_FORM, type HostPattern, parseHostPattern } from "./host-pattern.ts";

export const ENDPOINT_HOSTS = "REFLOAT_ENDPOINT_HOSTS";

type Env = Record<string, string | undefined>;

/** The hosts that storages and the version service may be on. Empty allows any. Tasks read it too, and have no Settings. */
export function readEndpointHosts(env: Env = process.env): HostPattern[] {
  const text = env[ENDPOINT_HOSTS]?.trim();
  if (!text) return [];
  const items = text.split(",").map((item) => item.trim());
  const hosts = items.filter(Boolean).map(parseHostPattern);
  if (hosts.length > 0 && hosts.every((host) => host !== undefined)) return hosts;
  throw new Refusal(
    "BadSetting",
    `${ENDPOINT_HOSTS} is "${text}". Set it to a comma-separated list, each item ${HOST_PATTERN_FORM}, such as *.amazonaws.com.`,
  );
}

/** The setting, for a task whose input has a storage. Members have none, and one more variable would restart them. */
export function endpointHostsFor(input: unknown, env: Env = process.env): Record<string, string> {
  const hosts = env[ENDPOINT_HOSTS]?.trim();
  return hosts && hasRemoteStorage(input) ? { [ENDPOINT_HOSTS]: hosts } : {};
}

function hasRemoteStorage(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return "bucket" in value || Object.values(value).some(hasRemoteStorage);
}
