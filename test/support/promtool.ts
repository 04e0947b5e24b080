import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { delimiter, join } from "node:path";
import { withLock } from "../../infra/bootstrap/lock.mjs";
import { cacheFolder } from "../../infra/programs/install.ts";
import { command } from "../cluster/support/command.ts";

/** Throws unless it exits with 0. */
export async function promtool(args: string[], input?: string) {
  return command(await providePromtool(), args, { input });
}

/** The one on PATH, or else Debian's. conda-forge's Prometheus comes without it. */
async function providePromtool() {
  const cached = join(cacheFolder(), "programs", "promtool");
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "promtool"));
  const found = [...onPath, cached].find(existsSync);
  if (found) return found;
  if (!existsSync("/etc/debian_version"))
    throw new Error("These tests need promtool, which comes with Prometheus. Put it on PATH.");
  await withLock(cached, async () => existsSync(cached) || unpackFromDebian(cached));
  return cached;
}

/** It needs no root, and installs no service. */
async function unpackFromDebian(target: string) {
  const cwd = `${target}.partial`;
  rmSync(cwd, { recursive: true, force: true });
  mkdirSync(join(cwd, "lists", "partial"), { recursive: true });
  const own = ["-o", `Dir::State::Lists=${cwd}/lists`, "-o", `Dir::Cache=${cwd}`];
  const apt = (...args: string[]) => command("apt-get", [...own, ...args], { cwd });
  // A source of somebody else's that is out of reach must not stop us; the download says if Debian's is.
  await apt("update").catch(console.error);
  // Later releases give it a package of its own.
  await apt("download", "promtool").catch(() => apt("download", "prometheus"));
  const archive = readdirSync(cwd).find((name) => name.endsWith(".deb")) ?? "";
  await command("dpkg-deb", ["--extract", archive, "files"], { cwd });
  renameSync(join(cwd, "files/usr/bin/promtool"), target);
  rmSync(cwd, { recursive: true });
}
