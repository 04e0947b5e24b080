import { applyUsers } from "../engines/mysql/accounts/apply-users.ts";
import { takeBackup, tidyBackup } from "../engines/mysql/backup/take-backup.ts";
import { archiveBinlogs } from "../engines/mysql/binlog/follow.ts";
import { binlogMerging } from "../engines/mysql/binlog/merge-binlogs.ts";
import { runDrill } from "../engines/mysql/drill/run-drill.ts";
import { startImage } from "../engines/mysql/drill/start-image.ts";
import { awaitTimeline, inspectServers } from "../engines/mysql/replicas/inspect.ts";
import { attachReplica, guardMember, rebuildReplica } from "../engines/mysql/replicas/rebuild.ts";
import { restoreTables, tidyTables } from "../engines/mysql/tables/restore-tables.ts";
import { examineUndo, tidyUndo, undoRows } from "../engines/mysql/undo/undo.ts";
import { mirroring } from "../mirror/keep-mirrors.ts";

export const mysqlActions = {
  takeBackup,
  tidyBackup,
  archiveBinlogs,
  keepMirrors: mirroring(binlogMerging),
  restoreTables,
  tidyTables,
  undoRows,
  examineUndo,
  tidyUndo,
  runDrill,
  startImage,
  applyUsers,
  inspectServers,
  guardMember,
  awaitTimeline,
  rebuildReplica,
  attachReplica,
};
