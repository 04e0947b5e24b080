/* What workers give to tasks and get back. Only types, so that no worker loads code that touches a database. */

export type { Actions } from "../actions/actions.ts";
export type { PmmInput } from "../actions/add-to-pmm.ts";
export type { Access, Address, LiveArchive } from "../engines/access.ts";
export type { CustomUser, UsersInput } from "../engines/mysql/accounts/apply-users.ts";
export type { CopyWanted, UndoInput, UndoneRows, UndoRemains } from "../engines/mysql/undo/request.ts";
export type { MirrorInput } from "../mirror/input.ts";
export type { PreviewInput } from "../preview/serve-preview.ts";
export type { DrillInput } from "../restore/drill.ts";
export type { FirstMember, KeptData } from "../restore/old-data.ts";
export type { BackupPlace, KeptFiles, RestoreInput } from "../restore/request.ts";
export type { SwapResult, UndoResult } from "../restore/swap.ts";
export type { CopiedTables } from "../restore/tables.ts";
export type { OnlineOptions } from "../upgrade/online/request.ts";
export type { Layout } from "../upgrade/pod/layout.ts";
export type { Server, UpgradeInput } from "../upgrade/site.ts";
export type { SnapshotPlace } from "../upgrade/snapshot/snapshot.ts";
