import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CHECKOUT } from "../../../../infra/bootstrap/checkout.mjs";
import { withLock } from "../../../../infra/bootstrap/lock.mjs";
import type { InstallOptions } from "../../../../infra/programs/install.ts";
import { command } from "../command.ts";
import { containerdSocketOf, type RunningNode } from "../node/layout.ts";
import { nodejsImage } from "./base-images.ts";
import { IMAGE_CACHE } from "./cache.ts";

/** Builds the Dockerfile from this checkout, loads the image into the node, and returns its name. */
export async function loadRefloatImage(node: RunningNode, options: InstallOptions): Promise<string> {
  const scratch = await mkdtemp(join(tmpdir(), "refloat-image-"));
  const ctr = (...args: string[]): Promise<string> =>
    command("ctr", ["--address", containerdSocketOf(node.dir), "--namespace", "k8s.io", "images", ...args]);
  try {
    // One at a time, so that checkouts which miss the same layer do not each build it.
    const onWait = (): void => options.say("Waiting for another process, which is building an image");
    const lock = join(IMAGE_CACHE, "build");
    const id = await withLock(lock, () => build(scratch, options), { signal: options.signal, onWait });
    const name = `localhost/refloat:${id.slice(0, 12)}`;
    if ((await ctr("list", "--quiet")).split("\n").includes(name)) return name;
    await buildah("push", "--quiet", id, `docker-archive:${join(scratch, "image.tar")}:${name}`);
    await ctr("import", join(scratch, "image.tar"));
    return name;
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

async function build(scratch: string, options: InstallOptions): Promise<string> {
  const base = await storedBase(await nodejsImage(options));
  options.say("Building the Dockerfile");
  const idFile = join(scratch, "id");
  await buildah(
    ...["build", "--layers", "--force-rm", "--isolation=chroot", "--pull=never", `--iidfile=${idFile}`],
    `--build-arg=NODE_IMAGE=${base}`,
    ...(await npmMounts(scratch)).map((mount) => `--volume=${mount}`),
    CHECKOUT,
  );
  return (await readFile(idFile, "utf8")).replace("sha256:", "").trim();
}

/** The archive's id in buildah's store. Reading an archive again takes seconds, so the id is noted in the store. */
async function storedBase(archive: string): Promise<string> {
  const note = join(IMAGE_CACHE, "buildah", `${archive.slice(IMAGE_CACHE.length + 1)}.id`);
  if (!existsSync(note)) await writeFile(note, await buildah("pull", "--quiet", `docker-archive:${archive}`));
  return (await readFile(note, "utf8")).trim();
}

/** Lends the build this machine's way to the npm registry, and its downloads. */
async function npmMounts(scratch: string): Promise<string[]> {
  const setting = async (name: string): Promise<string> => (await command("npm", ["config", "get", name])).trim();
  const [registry, cafile, cache] = await Promise.all([setting("registry"), setting("cafile"), setting("cache")]);
  const npmrc = join(scratch, "npmrc");
  await writeFile(npmrc, `registry=${registry}\ncafile=/root/ca.pem\nprefer-offline=true\nupdate-notifier=false\n`);
  await mkdir(cache, { recursive: true });
  const authorities = existsSync(cafile) ? cafile : "/etc/ssl/certs/ca-certificates.crt";
  return [`${npmrc}:/root/.npmrc:ro`, `${authorities}:/root/ca.pem:ro`, `${cache}:/root/.npm`];
}

function buildah(...args: string[]): Promise<string> {
  const store = [`--root=${IMAGE_CACHE}/buildah/store`, `--runroot=${IMAGE_CACHE}/buildah/run`];
  // In a mount namespace of its own it can leave no mount behind.
  return command("unshare", ["--mount", "buildah", ...store, "--storage-driver=overlay", ...args]);
}
