import { Refusal } from "../errors.ts";
import type { ObjectStore } from "../storage/object-store.ts";
import { findManifest, readManifest, unlockManifest } from "./manifest.ts";
import { type Manifest, packsOf, sizesOfParts } from "./manifest-schema.ts";
import { checkPacksPresent } from "./packs/check-packs.ts";
import { readParts, type TransferOptions } from "./parts.ts";
import { snapshotFolders, tablespaceFolder, tablespacesIn } from "./snapshot-layout.ts";
import type { BackupFacts, StoredBackup } from "./stored-backup.ts";
import { inFolder, TAR_BLOCK, TarCutter, tarHeader } from "./tar-entries.ts";

interface Piece {
  folder: string;
  manifest: Manifest;
  /** Where its files go in the data folder, for a tablespace. */
  inside?: string;
}

/** What an upgrade's whole snapshot holds, in a backup's terms. Undefined if there is none in this folder. */
export async function findSnapshotFacts(store: ObjectStore, folder: string): Promise<BackupFacts | undefined> {
  const tail = await findManifest(store, snapshotFolders(folder).tail);
  return tail && factsOf(tail, store.url(folder));
}

/** The snapshot as one backup, after the same checks as any other gets. */
export async function openSnapshot(store: ObjectStore, folder: string, facts: BackupFacts): Promise<StoredBackup> {
  const pieces = await piecesOf(store, folder, facts);
  for (const piece of pieces) {
    await unlockManifest(store, piece.folder, piece.manifest);
    await checkPacksPresent(store, piece.folder, packsOf(piece.manifest));
  }

  return {
    facts,
    layout: "refloat",
    objects: pieces.flatMap(({ manifest }) => packsOf(manifest)).reduce((sum, { count }) => sum + count, 0),
    ...sizesOfPieces(pieces),
    read: (options) => joinPieces(store, pieces, options),
  };
}

export function sizesOfPieces(pieces: readonly Piece[]): ReturnType<typeof sizesOfParts> {
  const packs = pieces.flatMap(({ manifest }) => packsOf(manifest));
  return sizesOfParts({ packs, rawBytes: packs.reduce((sum, { rawBytes }) => sum + rawBytes, 0) });
}

/** The tail comes last, so that its WAL files and configuration replace the base's. */
export function piecesOf(store: ObjectStore, folder: string, facts: BackupFacts): Promise<Piece[]> {
  const { base, tail } = snapshotFolders(folder);
  const spaces = Object.keys(tablespacesIn(facts)).map((oid) => ({
    folder: tablespaceFolder(base, oid),
    inside: `pg_tblspc/${oid}`,
  }));
  return Promise.all(
    [{ folder: base }, ...spaces, { folder: tail }].map(async (piece) => ({
      ...piece,
      manifest: await readManifest(store, piece.folder),
    })),
  );
}

function factsOf(tail: Manifest, url: string): BackupFacts {
  const { format, owner, parts, packs, rawBytes, encryption, inventory, definition, ...facts } = tail;
  const { backup_timeline: timeline, backup_position: position, ...settings } = tail.settings;
  if (!timeline || !position) {
    const why = `The snapshot ${url} does not record its place in the database's history.`;
    throw new Refusal("IncompatibleVersion", `${why} \`refloat upgrade --undo\` brings it back.`);
  }
  const [systemId = "", number = ""] = tail.timeline.split("/");
  return {
    ...facts,
    timeline,
    position,
    settings: { ...settings, system_identifier: systemId, timeline_number: number },
  };
}

async function* joinPieces(store: ObjectStore, pieces: Piece[], options: TransferOptions = {}): AsyncGenerator<Buffer> {
  let before = 0;
  for (const { folder, manifest, inside } of pieces) {
    const cutter = new TarCutter();
    const onProgress = (done: number): void => options.onProgress?.(before + done);
    if (inside) yield tarHeader(`${inside}/`);
    for await (const chunk of readParts(store, folder, manifest, { ...options, onProgress }))
      for (const piece of cutter.push(chunk))
        yield "content" in piece ? piece.content : inside ? inFolder(piece.header, inside) : piece.header;
    before += sizesOfParts(manifest).rawBytes;
  }
  yield Buffer.alloc(2 * TAR_BLOCK);
}
