import type { Retention } from "../../../shared/resources/policy/retention.ts";

export type ArchiveName = "s3" | "azure";

export type Point =
  | { type: "latest"; timeline?: string }
  | { type: "date"; at: number }
  /** Without an id, the one that Refloat chooses. */
  | { type: "backup"; id?: string }
  | { type: "undo" };

/** What status says once Refloat has caught up. */
export interface Standing {
  isProtected: boolean;
  hasAlarm: boolean;
  timeline?: string;
  message: string;
}

/**
 * One database, and what people do to it: on real servers, or in memory against the pure decisions.
 * Its data is a list of rows. A backup's id is its folder. What Refloat refuses is thrown as a Refusal.
 */
export interface Scene {
  write(row: string, how: "logged" | "unlogged" | "dump"): Promise<void>;
  rows(): Promise<string[]>;
  /** A moment between two writes, which the archive has passed if it is on. */
  mark(): Promise<number>;
  backUp(): Promise<string>;
  /** Both return the id of the safety backup, if there is one. */
  restore(point: Point): Promise<string | undefined>;
  restoreFromOther(rows: string[]): Promise<string | undefined>;
  setArchive(name: ArchiveName | undefined): Promise<void>;
  setRetention(retention: Retention): Promise<void>;
  changeKey(): Promise<void>;
  resetGtids(): Promise<void>;
  loseVolume(): Promise<void>;
  recreate(keepVolume: boolean): Promise<void>;
  importElsewhere(): Promise<void>;
  release(): Promise<void>;
  /** Returns every backup that needed it. */
  deletePartOf(backup: string): Promise<string[]>;
  deleteSegment(): Promise<void>;
  /** These concern status alone, so only real servers have them. */
  mishaps?: {
    drill(): Promise<void>;
    withoutSecret(name: string, meanwhile: () => Promise<void>): Promise<void>;
    deleteBackups(): Promise<void>;
  };

  /** The same as `plan` and `preview`, once the mirror has caught up, and while the database's own storages are out of reach. */
  mirror?: { caughtUp(): Promise<void> } & Pick<Scene, "plan" | "preview">;

  /** Lets the archive and retention catch up, then returns once `agrees` holds of the status, or after a while. */
  settle(agrees: (standing: Standing) => Promise<boolean>): Promise<Standing>;
  /** Throws the Refusal that a restore to this point would end in. */
  plan(point: Point): Promise<unknown>;
  /** The rows that it would bring back. The live database is not touched. */
  preview(point: Point): Promise<string[]>;
}
