import type { Inventory } from "./inventory.ts";
import type { Manifest } from "./manifest-schema.ts";
import type { PagedBackup } from "./pages/read-index.ts";
import type { TransferOptions } from "./parts.ts";

type OfStorage = "format" | "owner" | "parts" | "packs" | "index" | "rawBytes" | "irregular" | "encryption";

export type BackupFacts = Omit<Manifest, OfStorage | "inventory" | "definition">;

/** A whole backup in storage, whether Refloat or Percona's operator wrote it. */
export interface StoredBackup {
  facts: BackupFacts;
  layout: "refloat" | "percona";
  inventory?: Inventory;
  /** Parts or chunks. */
  objects: number;
  storedBytes: number;
  /** Once unpacked. Percona's compressed backups do not record it. */
  rawBytes?: number;
  /** Only its page index makes a stream of its parts, which may be other backups' too. */
  isIncremental?: boolean;
  /** Given where its files can be made page by page. */
  paged?: PagedBackup;
  /** Checks every byte with fewer requests than `read` takes. */
  check?(options: TransferOptions): Promise<void>;
  /** One plain `tar` or `xbstream`, checked on the way. */
  read(options?: TransferOptions): AsyncIterable<Buffer>;
}
