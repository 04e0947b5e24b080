import { applyUsers } from "../engines/mysql/accounts/apply-users.ts";
import { takeBackup, tidyBackup } from "../engines/mysql/backup/take-backup.ts";
import { archiveBinlogs } from "../engines/mysql/binlog/follow.ts";
import { runDrill, verifyBackup } from "../engines/mysql/drill/run-drill.ts";
import { startImage } from "../engines/mysql/drill/start-image.ts";
import { awaitTimeline, inspectServers } from "../engines/mysql/replicas/inspect.ts";
import { attachReplica, guardMember, rebuildReplica, unguardReplica } from "../engines/mysql/replicas/rebuild.ts";
import { finishRestore } from "../engines/mysql/restore/finish.ts";
import { stageRestore } from "../engines/mysql/restore/stage.ts";
import { drainMember, returnKeptData, setDataAside, swapData, undoSwap } from "../engines/mysql/restore/swap.ts";
import { describeFirstMember, keepOldData } from "../engines/mysql/safety/old-data.ts";
import { dropStoredFiles, releaseKeptFiles, storeSafetyBackup } from "../engines/mysql/safety/store.ts";
import { restoreTables, tidyTables } from "../engines/mysql/tables/restore-tables.ts";

export const mysqlActions = {
  takeBackup,
  tidyBackup,
  archiveBinlogs,
  stageRestore,
  drainMember,
  setDataAside,
  swapData,
  undoSwap,
  finishRestore,
  describeFirstMember,
  keepOldData,
  returnKeptData,
  storeSafetyBackup,
  dropStoredFiles,
  releaseKeptFiles,
  restoreTables,
  tidyTables,
  runDrill,
  verifyBackup,
  startImage,
  applyUsers,
  inspectServers,
  guardMember,
  unguardReplica,
  awaitTimeline,
  rebuildReplica,
  attachReplica,
};
