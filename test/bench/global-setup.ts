import { existsSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { unpackDebian } from "../support/debian.ts";
import { provideServers } from "../support/global-setup.ts";
import { programs } from "../support/programs.ts";

export default async function setup(project: TestProject) {
  const onDebian = existsSync("/etc/debian_version");
  if (!onDebian)
    console.error("Without Debian's etcd the stack's older one runs, and the control-plane benchmark takes hours.");
  return (await provideServers(project, tmpdir(), onDebian ? await withPresentEtcd() : programs.serversBin)).teardown;
}

/** With the stack's etcd 3.4.16 the API server cannot answer lists from its cache, as it does in today's clusters. */
async function withPresentEtcd() {
  const bin = join(await unpackDebian("etcd", ["etcd-server"], "trixie"), "usr/bin");
  for (const name of readdirSync(programs.serversBin).filter((one) => one !== "etcd")) {
    rmSync(join(bin, name), { force: true });
    symlinkSync(join(programs.serversBin, name), join(bin, name));
  }
  return bin;
}
