import { GALERA_IMAGE, HAPROXY_IMAGE } from "./images/names.ts";

/** In a member's /tmp, for the StatementGuard. */
export const STATEMENT_LOG = "statements.log";

/** On a busy machine a member can be kept off the CPU for longer than Galera waits by default. */
export const SMALL_BUFFERS = `[mysqld]
innodb_buffer_pool_size=32M
innodb_log_file_size=16M
key_buffer_size=1M
aria_pagecache_buffer_size=4M
plugin_load_add=server_audit
server_audit_logging=ON
server_audit_events=QUERY
server_audit_file_path=/tmp/${STATEMENT_LOG}
server_audit_file_rotations=0
server_audit_query_log_limit=8192
wsrep_provider_options="gcache.size=16M;evs.suspect_timeout=PT15S;evs.inactive_timeout=PT30S;gmcast.peer_timeout=PT10S"
`;

/** As `spec.haproxy`: two pods that fit on the same node. */
export const HAPROXY = {
  enabled: true,
  size: 2,
  image: HAPROXY_IMAGE,
  imagePullPolicy: "IfNotPresent",
  affinity: { antiAffinityTopologyKey: "none" },
  resources: { requests: { cpu: "20m" } },
};

/** Three members that fit on one small node. Objects in `overrides` merge in at every depth; null removes a field. */
export function galeraSpec(name: string, storages: object, overrides: object): object {
  const spec = {
    secretsName: `${name}-secrets`,
    pxc: {
      size: 3,
      image: GALERA_IMAGE,
      imagePullPolicy: "IfNotPresent",
      affinity: { antiAffinityTopologyKey: "none" },
      // Without a request, the members would get almost no CPU beside the pods that have one.
      resources: { requests: { cpu: "100m" } },
      configuration: SMALL_BUFFERS,
      volumeSpec: { persistentVolumeClaim: { resources: { requests: { storage: "1Gi" } } } },
    },
    backup: { storages },
  };
  return merged(spec, overrides) as object;
}

function merged(base: unknown, patch: unknown): unknown {
  if (!isRecord(base) || !isRecord(patch)) return patch ?? undefined;
  const changes = Object.entries(patch).map(([field, value]) => [field, merged(base[field], value)]);
  return { ...base, ...Object.fromEntries(changes) };
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
