import { createHash, randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readdir, rm, symlink } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { execa } from "execa";
import { Refusal } from "../../shared/errors.ts";
import { findOnPath } from "../../shared/storage/files.ts";
import { withLock } from "../bootstrap/lock.mjs";

/** conda-forge packages that share one prefix. */
export interface ProgramSet {
  name: string;
  /** Each as `NAME=VERSION`. */
  packages: readonly string[];
}

export interface InstallOptions {
  /** Takes one line of progress. */
  say(line: string): void;
  signal?: AbortSignal;
}

const INSTALLERS = ["micromamba", "mamba", "conda"];

/** Where one user's programs are kept, for all checkouts and stacks. */
export function cacheFolder(env = process.env): string {
  return resolve(env.REFLOAT_CACHE || join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "refloat"));
}

/** A short name that changes whenever a pin does. */
export function fingerprint(pins: readonly string[]): string {
  return createHash("sha256")
    .update([process.platform, process.arch, ...pins].join(" "))
    .digest("hex")
    .slice(0, 8);
}

/** Installs the set unless it is cached, and returns its prefix. The programs are in `bin` under it. */
export async function installProgramSet(set: ProgramSet, options: InstallOptions): Promise<string> {
  const prefix = join(cacheFolder(), "programs", `${set.name}-${fingerprint(set.packages)}`);
  if (existsSync(prefix)) return prefix;
  const installer = findInstaller();
  const onWait = (): void => options.say("Waiting for another process, which is installing programs");
  await withLock(
    join(cacheFolder(), "programs"),
    async () => (existsSync(prefix) ? undefined : install(installer, set, prefix, options)),
    { signal: options.signal, onWait },
  );
  return prefix;
}

// A conda prefix cannot be moved, so each attempt has a folder of its own, and a link marks the finished one.
async function install(installer: string, set: ProgramSet, prefix: string, options: InstallOptions): Promise<void> {
  const started = Date.now();
  options.say(`Installing ${set.packages.join(", ")} from conda-forge (once, into ${cacheFolder()})`);
  await mkdir(dirname(prefix), { recursive: true });
  for (const name of await readdir(dirname(prefix))) {
    if (name.startsWith(basename(prefix))) await rm(join(dirname(prefix), name), { recursive: true, force: true });
  }
  const attempt = `${prefix}.${randomBytes(3).toString("hex")}`;
  const seconds = (): number => Math.round((Date.now() - started) / 1000);
  const ticker = setInterval(() => options.say(`  still installing ${set.name} (${seconds()} s)`), 15_000);
  try {
    await createPrefix(installer, set, attempt, options.signal);
  } finally {
    clearInterval(ticker);
  }
  await symlink(basename(attempt), prefix);
  options.say(`  installed ${set.name} in ${seconds()} s`);
}

async function createPrefix(installer: string, set: ProgramSet, prefix: string, signal?: AbortSignal): Promise<void> {
  const channel = ["--override-channels", "--channel", "conda-forge"];
  const args = ["create", "--yes", "--quiet", "--prefix", prefix, ...channel, ...set.packages];
  // Downloads go beside the prefixes, where this user can write and hard links work.
  const env = { CONDA_PKGS_DIRS: join(cacheFolder(), "packages"), ...process.env };
  signal?.throwIfAborted();
  const stopping = { cancelSignal: signal, killSignal: "SIGKILL" } as const;
  const result = await execa(installer, args, { env, stdin: "ignore", all: true, reject: false, ...stopping });
  signal?.throwIfAborted();
  if (!result.failed) return;
  const output = result.all?.trim().split("\n").slice(-15).join("\n") || result.shortMessage;
  const advice = "Check the network and the free space, then run this again.";
  const what = `${basename(installer)} could not install ${set.packages.join(", ")} from conda-forge.`;
  throw new Refusal("InstallFailed", `${what} ${advice}\n${output}`);
}

function findInstaller(): string {
  const found = INSTALLERS.map(findOnPath).find(Boolean);
  if (found) return found;
  throw new Refusal(
    "InstallerMissing",
    "Refloat installs programs from conda-forge, and needs micromamba, mamba or conda on PATH to do so. " +
      "micromamba is one file and needs no root: " +
      "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html",
  );
}
