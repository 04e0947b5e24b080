import { copyFile, mkdir, readdir, readFile, realpath, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type InstallOptions, installProgramSet, type ProgramSet } from "../../../../infra/programs/install.ts";
import { postgresSet } from "../../../../infra/programs/stack-programs.ts";
import { unpackDebian } from "../../../support/debian.ts";
import { command } from "../command.ts";
import { cachedTar } from "./cache.ts";

export const CONDA_PREFIX = "/opt/conda";
export const MYSQL_PREFIX = "/opt/mysql";

/** A minimal Debian 12 with these packages. */
export function debianLayer(packages: string[], { say }: InstallOptions): Promise<string> {
  const args = [
    "--variant=essential",
    ...packages.map((name) => `--include=${name}`),
    ...["doc", "man", "locale"].map((folder) => `--dpkgopt=path-exclude=/usr/share/${folder}/*`),
    "--dpkgopt=path-include=/usr/share/man/man[1-9]",
    // Like the official database images, this one comes without a data folder.
    '--customize-hook=rm -rf "$1"/var/lib/mysql/*',
  ];
  return cachedTar("debian", args, async (file, scratch) => {
    say(`Building a Debian root with ${packages.join(", ") || "the essential packages"} (once)`);
    const settings = (await command("apt-config", ["dump"])).split("\n");
    const hostNetwork = settings.filter((line) => /^Acquire::(https?::|Check-)/.test(line));
    await writeFile(join(scratch, "apt.conf"), `${hostNetwork.join("\n")}\n`);
    const mmdebstrap = ["mmdebstrap", `--aptopt=${join(scratch, "apt.conf")}`, ...args, "bookworm", file];
    // Its mounts end with it, and its packages can reach no service of the host.
    await command("unshare", ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc", ...mmdebstrap]);
  });
}

/** Rewrites the install folder that a program has compiled in. Slashes keep the length. */
async function movePrefix(file: string, from: string, to: string): Promise<void> {
  const bytes = await readFile(file, "latin1");
  if (bytes.includes(from)) await writeFile(file, bytes.replaceAll(from, to.padEnd(from.length, "/")), "latin1");
}

export function condaLayer(set: ProgramSet, options: InstallOptions): Promise<string> {
  return cachedTar(set.name, [set, CONDA_PREFIX], async (file, scratch) => {
    const prefix = await realpath(await installProgramSet(set, options));
    const copy = join(scratch, CONDA_PREFIX);
    await mkdir(copy, { recursive: true });
    await command("cp", ["--archive", ...["bin", "lib", "ssl"].map((folder) => join(prefix, folder)), copy]);
    // OpenSSL has its prefix compiled in, and Node will not start if it may not look there.
    await movePrefix(join(copy, "lib/libcrypto.so.3"), prefix, CONDA_PREFIX);
    await command("tar", ["--create", "--file", file, "--directory", scratch, "--exclude=*.a", "opt"]);
  });
}

/** One PostgreSQL, in the folder that Crunchy's images have it in. */
export async function postgresLayer(version: number, options: InstallOptions): Promise<string> {
  const [set, target] = [postgresSet(version), `/usr/pgsql-${version}`];
  const prefix = await realpath(await installProgramSet(set, options));
  return cachedTar(set.name, [set, target], async (file, scratch) => {
    const root = join(scratch, "root");
    await mkdir(join(root, target), { recursive: true });
    const folders = ["bin", "lib", "share", "ssl"].map((folder) => join(prefix, folder));
    await command("cp", ["--archive", ...folders, join(root, target)]);
    // A link at the install folder would not do: when that is under /tmp, a pod's own /tmp hides it.
    for (const folder of ["bin", "lib"].map((name) => join(root, target, name))) {
      const files = (await readdir(folder, { withFileTypes: true })).filter((entry) => entry.isFile());
      for (const { name } of files) await movePrefix(join(folder, name), prefix, target);
    }
    const unused = ["*.a", "share/doc", "share/man", "share/terminfo"].map((pattern) => `--exclude=${pattern}`);
    await command("tar", ["--create", "--file", file, "--directory", root, "--mode=a+rX", ...unused, "."]);
  });
}

/** One MySQL under /opt/mysql, without `mysqlbinlog`, which the official image lacks too. */
export async function mysqlLayer(set: ProgramSet, options: InstallOptions): Promise<string> {
  const prefix = await realpath(await installProgramSet(set, options));
  return cachedTar(set.name, [set, MYSQL_PREFIX], async (file, scratch) => {
    const root = join(scratch, "root");
    const target = join(root, MYSQL_PREFIX);
    await mkdir(join(target, "bin"), { recursive: true });
    await command("cp", ["--archive", ...["lib", "share", "ssl"].map((folder) => join(prefix, folder)), target]);
    for (const name of ["mysqld", "mysql"]) await copyFile(join(prefix, "bin", name), join(target, "bin", name));
    for (const path of ["bin/mysqld", "bin/mysql", "lib/libcrypto.so.3"])
      await movePrefix(join(target, path), prefix, MYSQL_PREFIX);
    const unused = ["*.a", "share/doc", "share/man", "share/terminfo"].map((pattern) => `--exclude=${pattern}`);
    await command("tar", ["--create", "--file", file, "--directory", root, "--mode=a+rX", ...unused, "."]);
  });
}

export function busyboxLayer(): Promise<string> {
  return cachedTar("busybox", "static", async (file, scratch) => {
    await mkdir(join(scratch, "bin"));
    await copyFile("/bin/busybox", join(scratch, "bin", "busybox"));
    await command("tar", ["--create", "--file", file, "--directory", scratch, "bin"]);
  });
}

/** Debian 13's Patroni, since that of Debian 12 is older than PostgreSQL 16. It is pure Python. */
export async function patroniLayer(): Promise<string> {
  const root = await unpackDebian("patroni", ["patroni"], "trixie");
  return cachedTar("patroni", root, (file) =>
    command("tar", ["--create", "--file", file, "--directory", root, "usr/bin", "usr/lib/python3"]).then(() => {}),
  );
}
