import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { link, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { type InstallOptions, installProgramSet } from "../../../../infra/programs/install.ts";
import { PINNED_NODE } from "../../../../infra/programs/pinned-node.ts";
import { postgresSet } from "../../../../infra/programs/stack-programs.ts";
import { command } from "../command.ts";
import { containerdSocketOf, type RunningNode } from "../node/layout.ts";
import { MYSQL_SERIES, VALKEY } from "../programs.ts";
import { cachedTar } from "./cache.ts";
import {
  busyboxLayer,
  CONDA_PREFIX,
  condaLayer,
  debianLayer,
  MYSQL_PREFIX,
  mysqlLayer,
  patroniLayer,
  postgresLayer,
} from "./layers.ts";
import {
  GALERA_IMAGE,
  HAPROXY_IMAGE,
  POSTGRES_UPGRADE_IMAGE,
  postgresImage,
  SANDBOX_IMAGE,
  VALKEY_IMAGE,
} from "./names.ts";

/** From socat to procps, these are what the state transfer scripts call. */
const GALERA_PACKAGES = [
  "mariadb-server",
  "mariadb-backup",
  "galera-4",
  "socat",
  "rsync",
  "iproute2",
  "lsof",
  "procps",
  "tzdata",
];
const PATH = `PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:${CONDA_PREFIX}/bin`;

/** The archives of the images that every node starts with. */
export async function nodeImages(options: InstallOptions): Promise<string[]> {
  // Tests run in the node's network, from which nothing can be downloaded.
  await patroniBase(options);
  for (const version of POSTGRES_VERSIONS) await installProgramSet(postgresSet(version), options);
  return [
    await imageArchive(SANDBOX_IMAGE, [await busyboxLayer()], ["/bin/busybox", "sleep", "2147483647"]),
    await imageArchive(GALERA_IMAGE, [await debianLayer(GALERA_PACKAGES, options)]),
    await imageArchive(HAPROXY_IMAGE, [await debianLayer(["haproxy"], options)]),
    await imageArchive(VALKEY_IMAGE, [await debianLayer([], options), await condaLayer(VALKEY, options)]),
  ];
}

const OPTIONS = { say: console.error };
/** What Patroni imports. */
const PATRONI_NEEDS = ["click", "dateutil", "prettytable", "psutil", "psycopg2", "urllib3", "yaml"].map(
  (name) => `python3-${name}`,
);

const POSTGRES_VERSIONS = [14, 18];

async function patroniBase(options: InstallOptions): Promise<string[]> {
  return [await debianLayer(["libnss-wrapper", ...PATRONI_NEEDS], options), await patroniLayer()];
}

/** Few tests need these images, so the node starts without. */
async function loadOnce(
  node: RunningNode,
  name: string,
  layers: () => Promise<string[]>,
  path = PATH,
): Promise<string> {
  const ctr = (...args: string[]): Promise<string> =>
    command("ctr", ["--address", containerdSocketOf(node.dir), "--namespace", "k8s.io", "images", ...args]);
  if (!(await ctr("list", "--quiet")).includes(name))
    await ctr("import", await imageArchive(name, await layers(), undefined, path));
  return name;
}

/** Puts a MySQL image on the node, and returns its name. */
export function loadMysqlImage(node: RunningNode, series: keyof typeof MYSQL_SERIES): Promise<string> {
  const layers = async () => [await debianLayer([], OPTIONS), await mysqlLayer(MYSQL_SERIES[series], OPTIONS)];
  return loadOnce(node, `refloat-test/mysql:${series}`, layers, `${PATH}:${MYSQL_PREFIX}/bin`);
}

/** PostgreSQL 14 and 18, each with Patroni, and an image with both. */
export async function loadPostgresImages(node: RunningNode): Promise<void> {
  const layers =
    (...versions: number[]) =>
    async () => [
      ...(await patroniBase(OPTIONS)),
      ...(await Promise.all(versions.map((version) => postgresLayer(version, OPTIONS)))),
    ];
  for (const version of POSTGRES_VERSIONS)
    await loadOnce(node, postgresImage(version), layers(version), `${PATH}:/usr/pgsql-${version}/bin`);
  await loadOnce(node, POSTGRES_UPGRADE_IMAGE, layers(...POSTGRES_VERSIONS));
}

/** Stands in for the official Node image, which the Dockerfile starts from. */
export async function nodejsImage(options: InstallOptions): Promise<string> {
  return imageArchive("refloat-test/nodejs:22", [
    await debianLayer([], options),
    await condaLayer(PINNED_NODE, options),
  ]);
}

function imageArchive(tag: string, layers: string[], defaultCommand?: string[], path = PATH): Promise<string> {
  const config = { Env: [path], Cmd: defaultCommand };
  return cachedTar(`image-${tag.replace(/\W/g, "-")}`, [layers, config], async (file, scratch) => {
    for (const layer of layers) await link(layer, join(scratch, basename(layer)));
    const Layers = layers.map((layer) => basename(layer));
    const image = {
      os: "linux",
      architecture: process.arch === "x64" ? "amd64" : process.arch,
      config,
      rootfs: { type: "layers", diff_ids: await Promise.all(layers.map(digestOf)) },
      history: Layers.map((name) => ({ created: "2026-01-01T00:00:00Z", created_by: name })),
    };
    await writeFile(join(scratch, "config.json"), JSON.stringify(image));
    await writeFile(
      join(scratch, "manifest.json"),
      JSON.stringify([{ Config: "config.json", RepoTags: [tag], Layers }]),
    );
    await command("tar", [
      "--create",
      "--file",
      file,
      "--directory",
      scratch,
      "manifest.json",
      "config.json",
      ...Layers,
    ]);
  });
}

async function digestOf(file: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(file)) hash.update(chunk);
  return `sha256:${hash.digest("hex")}`;
}
