import type { Gtid } from "../../../../../shared/recovery/gtid-set.ts";
import type { Lineage } from "../../../../../shared/recovery/history.ts";
import type { ArchivePlaces } from "../../../../../shared/repository/archives.ts";
import type { OnConflict, UndoCounts, UndoSpec } from "../../../../../shared/resources/operations/undo.ts";
import type { CopySource } from "../../../restore/request.ts";
import type { LiveArchive } from "../../access.ts";

export interface UndoInput {
  live: LiveArchive;
  archives: ArchivePlaces;
  lineage: Lineage;
  gtids: string;
  timeline?: string;
  onConflict: OnConflict;
  mode: NonNullable<UndoSpec["mode"]>;
  /** The journal's database. */
  journal: string;
  /** The report's name. */
  report: string;
  /** Leads to just before the first of the transactions. Given once a task has asked for it. */
  copy?: CopySource;
}

/** The binlog lacks rows or values that the undo needs. */
export interface CopyWanted {
  copyBefore: Gtid;
  timeline: string;
  why: string;
}

/** It holds no value of any row. */
export interface UndoneRows {
  counts: UndoCounts;
  /** False if no row was written: after a plan, or a refusal for conflicts. */
  applied: boolean;
  tables: string[];
  transactions: number;
  loggedAs?: string;
}

/** What the journal of a failed undo says. */
export interface UndoRemains {
  done: number;
  total: number;
  counts: UndoCounts;
  loggedAs?: string;
}
