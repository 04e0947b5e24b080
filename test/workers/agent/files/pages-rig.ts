import { createHash } from "node:crypto";
import {
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { keyring } from "../../../../shared/crypto/keyring.ts";
import { writeManifest } from "../../../../shared/repository/manifest.ts";
import { openBackup } from "../../../../shared/repository/open-backup.ts";
import type { PagedBackup } from "../../../../shared/repository/pages/read-index.ts";
import { FilesystemStore } from "../../../../shared/storage/filesystem-store.ts";
import type { ObjectStore } from "../../../../shared/storage/object-store.ts";
import { confirmStream, type Destination, StreamUpload } from "../../../../workers/agent/backup/store-stream.ts";
import { stagePages } from "../../../../workers/agent/files/stage-pages.ts";

export const PAGE = 8192;
export const TAR = { container: "tar", engine: "postgres", pageSize: PAGE } as const;

const FACTS = {
  owner: "owner",
  database: { namespace: "default", name: "db", uid: "uid" },
  version: "14.0",
  timeline: "timeline",
  position: "0/0",
  consistentAt: "2026-03-01T12:00:00.000Z",
  settings: {},
};

export const folderAt = (second: number, ending = "incr") =>
  `db-2026-03-01-12:00:${String(second).padStart(2, "0")}-${ending}`;

export function newFolder(parent = tmpdir()) {
  const folder = mkdtempSync(join(parent, "pages-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** The first key encrypts. Each is made of its name. */
export function storeIn(folder: string, ...names: string[]): ObjectStore {
  const [current, ...others] = names.map((secretKey) => ({ secretName: "keys", secretKey }));
  const keys =
    current && keyring({ current, others }, async (ref) => createHash("sha256").update(ref.secretKey).digest("hex"));
  return Object.assign(new FilesystemStore({ type: "filesystem", claimName: "claim", prefix: "" }, folder), { keys });
}

export function writeFiles(folder: string, files: Record<string, Buffer>) {
  for (const [name, bytes] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), bytes);
  }
  return folder;
}

/** Every file, link and folder below it. */
export function treeOf(folder: string, { withModes = true } = {}) {
  const describe = (path: string) => {
    const stats = lstatSync(path);
    if (stats.isSymbolicLink()) return `-> ${readlinkSync(path)}`;
    const content = stats.isFile() ? createHash("sha256").update(readFileSync(path)).digest("hex") : "folder";
    return withModes ? `${stats.mode.toString(8)} ${content}` : content;
  };
  const names = readdirSync(folder, { recursive: true }) as string[];
  return Object.fromEntries(names.map((name) => [name, describe(join(folder, name))]));
}

/** What a backup's task does with its engine's stream. */
export async function backUp(
  store: ObjectStore,
  destination: Destination,
  bytes: AsyncIterable<Uint8Array>,
  shape: Parameters<StreamUpload["store"]>[1] = TAR,
) {
  const upload = await StreamUpload.open(store, destination, new AbortController().signal);
  const stored = await upload.store(bytes, shape);
  await confirmStream(store, destination, stored);
  const manifest = await writeManifest(store, destination.folder, { ...FACTS, ...shape, ...stored });
  return { manifest, baseUnfit: stored.baseUnfit };
}

export async function stage(store: ObjectStore, folder: string, options: { liveDir?: string; dir?: string } = {}) {
  const { dir = newFolder(), liveDir } = options;
  const { paged } = await openBackup(store, folder);
  const get = vi.spyOn(store, "get");
  try {
    const fromLive = await stagePages(dir, paged as PagedBackup, { liveDir });
    const downloaded = get.mock.calls.reduce((sum, [, asked]) => sum + (asked?.range?.length ?? 0), 0);
    return { dir, fromLive, downloaded };
  } finally {
    get.mockRestore();
  }
}
