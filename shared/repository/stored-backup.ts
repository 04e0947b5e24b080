import type { Inventory } from "./inventory.ts";
import type { Manifest } from "./manifest-schema.ts";
import type { TransferOptions } from "./parts.ts";

export type BackupFacts = Omit<Manifest, "format" | "owner" | "parts" | "encryption" | "inventory" | "definition">;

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
  /** One plain `tar` or `xbstream`, checked on the way. */
  read(options?: TransferOptions): AsyncIterable<Buffer>;
}
