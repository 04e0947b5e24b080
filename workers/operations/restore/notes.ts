import { z } from "zod";
import { type DatabaseRef, namedDatabase } from "../../../shared/database/kinds.ts";
import type { Copy } from "../../../shared/engines/copies.ts";
import type { TimelineOrigin } from "../../../shared/recovery/origin.ts";
import { databaseIdentitySchema } from "../../../shared/repository/manifest-schema.ts";
import type { Restore } from "../../../shared/resources/operations/restore.ts";
import { type ContainerOptions, containerOptionsSchema } from "../../../shared/resources/policy/storage-spec.ts";
import type {
  CopiedTables,
  FirstMember,
  KeptData,
  RestoreInput,
  SwapResult,
  UndoResult,
} from "../../agent/protocol/tasks.ts";
import type { DataLocation } from "../../hosts/host.ts";
import { placeShape, shaped } from "../../runtime/note-shapes.ts";
import type { OperationRun, Step } from "../../runtime/step.ts";

/** The request as it was checked. Later edits of the object do not change a restore under way. */
export interface CheckedRequest extends Pick<RestoreInput, "into" | "backup" | "pitr"> {
  /** The database's kind. Missing in the notes of older releases, which mean a Percona cluster. */
  kind?: string;
  /** The database has a primary, and perhaps replicas, which the restore has to rebuild. */
  replicated?: boolean;
  /** The data becomes a clone's. */
  clone?: boolean;
  /** The timeline that the database was on when the request was planned. */
  plannedOn?: string;
  /** The database that the backup was taken from, where that is known and is another one. */
  sourceCluster?: string;
  sourceKind?: string;
  /** The target database's storage whose pod options apply. */
  storageName?: string;
  /** The restore's own `spec.containerOptions`. */
  containerOptions?: ContainerOptions;
  /** Only these tables are restored, and the database is never stopped. */
  tables?: Copy[];
  /** They take the place of the live ones. */
  replace?: boolean;
  /** For those: the image that opens the backup, if the database's own does not. */
  image?: string;
}

export const restoreNotes = z.object({
  request: shaped<CheckedRequest>({
    into: databaseIdentitySchema,
    backup: z.union([placeShape, z.object({ keptBy: z.guid() })]),
    sourceCluster: z.string().optional(),
    storageName: z.string().optional(),
    containerOptions: containerOptionsSchema.optional(),
  }),
  /** By ordinal, the members' names, where the primary is member 0 whichever pod it is. */
  names: z.array(z.string()),
  /** By name, whether a member that was scaled away has been given the guard. */
  former: z.record(z.string(), z.boolean()),
  /** Where the primary's files are. */
  location: shaped<DataLocation>({ claimName: z.string() }),
  /** The uid of the object that was made over those files, after the database's own was deleted. */
  successor: z.string(),
  /** When the database was first found deleted, in milliseconds since 1970. 0 once it has a successor. */
  missedAt: z.number(),
  /** By ordinal, whether a member has the guard. It is noted as false before that is tried. */
  guarded: z.record(z.string(), z.boolean()),
  /** By ordinal, whether a replica has been given the restored data. */
  rebuilt: z.record(z.string(), z.boolean()),
  /** By ordinal, whether a rebuilt replica replicates again. */
  attached: z.record(z.string(), z.boolean()),
  /** By ordinal, why a replica could not be guarded, rebuilt or attached. */
  replicaFaults: z.record(z.string(), z.string()),
  /** A task may have written to the volume. */
  staging: z.boolean(),
  inPlace: z.boolean(),
  /** Noted before the database is paused. `drain` lists members that may hold more than the first does. */
  stopping: z.object({
    wasPaused: z.boolean(),
    wasAlone: z.boolean().optional(),
    drain: z.array(z.number()),
    startTogether: z.boolean().optional(),
  }),
  /** The steps that have made their one change to the database. None is repeated, so a user's later edit survives. */
  patched: z.array(z.string()),
  swap: shaped<SwapResult>({ copy: z.object({}) }),
  undone: shaped<UndoResult>({ erased: z.boolean() }),
  /** By ordinal, how far the archive reached once a member other than the first had been drained. */
  drained: z.record(z.string(), z.object({ server: z.string(), position: z.string() })),
  /** Why members other than the first could not be drained. */
  undrained: z.record(z.string(), z.string()),
  oldTimeline: z.string(),
  origin: shaped<TimelineOrigin>({ timeline: z.string() }),
  /** By ordinal, each examined member's old data, or null if that needs no safety backup. */
  kept: z.record(z.string(), shaped<KeptData>({ folder: z.string() }).nullable()),
  /** Where the safety backup of a restore in place is. */
  safety: placeShape,
  /** What the first member held when it stopped, where the other members' data is saved before the swap. */
  first: shaped<FirstMember>({}),
  /** By ordinal, where the other members' safety backups are. */
  othersSafety: z.record(z.string(), placeShape),
  /** By ordinal, whether a rollback gave one of the other members its files back. */
  returned: z.record(z.string(), z.boolean()),
  /** What became of the safety backups. */
  safetyReport: z.array(z.string()),
  /** A task may have created its working schema on the live server. */
  holding: z.boolean(),
  copied: shaped<CopiedTables>({ rows: z.array(z.number()) }),
  tidied: z.object({ published: z.boolean(), remarks: z.array(z.string()).optional() }),
});

export type RestoreNotes = z.infer<typeof restoreNotes>;
export type RestoreRun = OperationRun<Restore, RestoreNotes>;
export type RestoreStep = Step<Restore, RestoreNotes>;

export const HOUR = 3600;

export function notedDatabase({ into, kind }: CheckedRequest): DatabaseRef {
  return namedDatabase(into, kind);
}

/** A member as messages name it. */
export function memberName({ notes }: RestoreRun, member: number): string {
  return notes.names?.[member] ?? `member ${member}`;
}
