import { OPTION_MODIFIERS, optionLines } from "../../../shared/engines/mysql/option-file.ts";

/** Options that name other servers or run a program. With these a copy could join the real cluster, or be taken for it. */
const OUTWARD =
  /^(wsrep_(cluster_(address|name)|node_\w+|sst_(donor|receive_address)|notify_cmd)|report_\w+|group_replication\w*)$/;
/** Options that reserve memory or disk at the start. The server's own defaults are small. */
const SIZES =
  /^(innodb_(buffer_pool_(size|size_max|chunk_size|instances)|dedicated_server|log_(file|buffer)_size|redo_log_capacity)|key_buffer_size|aria_pagecache_buffer_size)$/;
const GALERA_CACHE = /(gcache\.(?:page_)?size\s*=\s*)\d+[kmgt]?/gi;
const SECRET = /pass|pwd|secret|token|sst_auth|_key$/;

/** A my.cnf for a throw-away copy, and the names of the options that it lacks. */
export function smallConfiguration(configuration: string): { text: string; dropped: string[] } {
  const lines = configuration.split(/\r\n?|\n/);
  const dropped = new Set<string>();
  for (const { number, option } of optionLines(configuration)) {
    const name = option?.name.replace(OPTION_MODIFIERS, "") ?? "";
    if (!OUTWARD.test(name) && !SIZES.test(name)) continue;
    dropped.add(name);
    lines[number - 1] = "";
  }
  return { text: lines.join("\n").replace(GALERA_CACHE, "$132M"), dropped: [...dropped] };
}

export function optionNames(configuration: string): string[] {
  return [...new Set([...optionLines(configuration)].flatMap(({ option }) => option?.name ?? []))];
}

/** The values that a server might echo and that may be passwords. */
export function secretValues(configuration: string): string[] {
  return [...optionLines(configuration)].flatMap(({ option }) =>
    option?.value && SECRET.test(option.name) ? [option.value, ...option.value.split(":").slice(1)] : [],
  );
}
