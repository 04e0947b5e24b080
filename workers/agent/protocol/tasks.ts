/* What workers give to tasks and get back. Only types, so that no worker loads code that touches a database. */

export type { Actions } from "../actions/actions.ts";
export type { PmmInput } from "../actions/add-to-pmm.ts";
export type { CustomUser, UsersInput } from "../engines/mysql/accounts/apply-users.ts";
export type { LiveArchive } from "../engines/mysql/binlog/follow.ts";
export type { DrillInput } from "../engines/mysql/drill/run-drill.ts";
export type { BackupPlace, KeptFiles, RestoreInput } from "../engines/mysql/restore/request.ts";
export type { SwapResult, UndoResult } from "../engines/mysql/restore/swap.ts";
export type { FirstMember, KeptData } from "../engines/mysql/safety/old-data.ts";
export type { Access } from "../engines/mysql/server/session.ts";
export type { CopiedTables } from "../engines/mysql/tables/holding-schema.ts";
export type { Layout } from "../upgrade/pod/layout.ts";
export type { Server, UpgradeInput } from "../upgrade/site.ts";
export type { SnapshotPlace } from "../upgrade/snapshot/snapshot.ts";
