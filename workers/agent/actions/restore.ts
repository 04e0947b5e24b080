import { servePreview } from "../preview/serve-preview.ts";
import { verifyBackup } from "../restore/drill.ts";
import { finishRestore } from "../restore/finish.ts";
import { drainMember } from "../restore/last-transactions.ts";
import { describeFirstMember, keepOldData } from "../restore/old-data.ts";
import { unguardReplica } from "../restore/replicas.ts";
import { dropStoredFiles, releaseKeptFiles, storeSafetyBackup } from "../restore/safety-backup.ts";
import { stageRestore } from "../restore/stage.ts";
import { returnKeptData, setDataAside, swapData, undoSwap } from "../restore/swap.ts";
/** The actions that are the same for every engine, which they get in their context. */
export const restoreActions = {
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
  verifyBackup,
  unguardReplica,
  servePreview,
};
