import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { cacheFolder, fingerprint } from "../../infra/programs/install.ts";
import { command } from "../cluster/support/command.ts";

const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";

/** The root of some Debian packages, unpacked and not installed. `release` is another than this machine's. */
export async function unpackDebian(name: string, packages: string[], release?: string) {
  const root = join(cacheFolder(), "programs", `${name}-${fingerprint(packages)}`);
  if (existsSync(root)) return root;
  await mkdir(join(cacheFolder(), "programs"), { recursive: true });
  const cwd = await mkdtemp(join(cacheFolder(), "debs-"));
  try {
    const options = release ? await indexOf(release, cwd) : [];
    await command("apt-get", [...options, "download", ...packages], { cwd });
    for (const file of await readdir(cwd))
      if (file.endsWith(".deb")) await command("dpkg", ["--extract", file, "root"], { cwd });
    await rename(join(cwd, "root"), root);
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
  return root;
}

/** Fetches a release's index from this machine's mirror into `folder`, and gives apt's options for using it. */
async function indexOf(release: string, folder: string) {
  const mirrors = await command("apt-get", ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]);
  const [mirror] = mirrors.split("\n");
  if (!mirror) throw new Error("apt knows no mirror of Debian. Run apt-get update.");
  await mkdir(join(folder, "lists", "partial"), { recursive: true });
  await writeFile(join(folder, "sources.list"), `deb [signed-by=${KEYRING}] ${mirror} ${release} main\n`);
  const options = [
    `Dir::Etc::SourceList=${folder}/sources.list`,
    "Dir::Etc::SourceParts=-",
    `Dir::State::Lists=${folder}/lists`,
    `Dir::Cache=${folder}`,
  ].flatMap((option) => ["-o", option]);
  await command("apt-get", [...options, "update"]);
  return options;
}
