import { refreshDatabase } from "./aftercare.ts";
import { leaveVolume } from "./leave-volume.ts";
import { rehearseUpgrade } from "./rehearse.ts";
import { rollBack } from "./roll-back.ts";
import { snapshotBase, snapshotTail } from "./snapshot.ts";
import { tidyVolume } from "./tidy-volume.ts";
import { stageSnapshot, swapInSnapshot } from "./undo.ts";
import { upgradeData } from "./upgrade-data.ts";
import { releaseWal } from "./wal-slot.ts";

export const postgresActions = {
  "postgres-rehearse": rehearseUpgrade,
  "postgres-snapshot-base": snapshotBase,
  "postgres-snapshot-tail": snapshotTail,
  "postgres-upgrade": upgradeData,
  "postgres-stage-snapshot": stageSnapshot,
  "postgres-swap-in-snapshot": swapInSnapshot,
  "postgres-refresh": refreshDatabase,
  "postgres-roll-back": rollBack,
  "postgres-release-wal": releaseWal,
  "postgres-leave-volume": leaveVolume,
  "postgres-tidy": tidyVolume,
};
