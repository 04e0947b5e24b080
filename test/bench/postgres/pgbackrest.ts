import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { command } from "../../cluster/support/command.ts";
import { unpackDebian } from "../../support/debian.ts";

const PACKAGES = ["pgbackrest", "libc6", "libssh2-1t64", "libssl3t64", "libzstd1", "zlib1g"];

/** Debian 13's pgBackRest, which runs on its own C library. `program` is a script in `folder` that has the settings. */
export async function installPgbackrest(folder: string, libpq: string, settings: Record<string, string | number>) {
  const root = await unpackDebian("pgbackrest", PACKAGES, "trixie");
  const lib = join(root, "usr/lib/x86_64-linux-gnu");
  const [program, config] = [join(folder, "pgbackrest"), join(folder, "pgbackrest.conf")];
  const all = { ...settings, cmd: program, "lock-path": folder, "log-level-file": "off", "log-level-console": "warn" };
  writeFileSync(
    config,
    `[db]\n${Object.entries(all)
      .map(([name, value]) => `${name}=${value}\n`)
      .join("")}`,
  );
  const start = `${lib}/ld-linux-x86-64.so.2 --library-path ${lib}:/usr/lib/x86_64-linux-gnu:${libpq} ${root}/usr/bin/pgbackrest`;
  writeFileSync(program, `#!/bin/sh\nPGBACKREST_CONFIG=${config} PGBACKREST_STANZA=db exec ${start} "$@"\n`, {
    mode: 0o755,
  });
  return { program, run: (...args: string[]) => command(program, args) };
}
