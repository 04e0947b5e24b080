import { discardParts } from "../backup/store-backup.ts";
import { archiveWal } from "../engines/postgres/archive/follow.ts";
import { walMerging } from "../engines/postgres/archive/merge-wal.ts";
import { releaseLog } from "../engines/postgres/archive/slot.ts";
import { takeBackup } from "../engines/postgres/backup/take-backup.ts";
import { runDrill } from "../engines/postgres/drill/run-drill.ts";
import {
  attachReplica,
  awaitTimeline,
  guardMember,
  inspectServers,
  rebuildReplica,
} from "../engines/postgres/restore/members.ts";
import { restoreTables, tidyTables } from "../engines/postgres/tables/restore-tables.ts";
import { mirroring } from "../mirror/keep-mirrors.ts";

/** They have the names of MySQL's, so that no workflow needs to know its engine. */
export const postgresActions = {
  takeBackup,
  tidyBackup: discardParts,
  archiveBinlogs: archiveWal,
  releaseLog,
  keepMirrors: mirroring(walMerging),
  restoreTables,
  tidyTables,
  runDrill,
  inspectServers,
  guardMember,
  awaitTimeline,
  rebuildReplica,
  attachReplica,
};
