import { applyUsers } from "./apply-users.ts";
import { archiveBinlogs } from "./binlog/follow.ts";
import { runDrill, verifyBackup } from "./drill/run-drill.ts";
import { startImage } from "./drill/start-image.ts";
import { finishRestore } from "./restore/finish.ts";
import { stageRestore } from "./restore/stage.ts";
import { drainMember, returnKeptData, setDataAside, swapData, undoSwap } from "./restore/swap.ts";
import { describeFirstMember, keepOldData } from "./safety/old-data.ts";
import { dropStoredFiles, releaseKeptFiles, storeSafetyBackup } from "./safety/store.ts";
import { restoreTables, tidyTables } from "./tables/restore-tables.ts";
import { takeBackup, tidyBackup } from "./take-backup.ts";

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
};
