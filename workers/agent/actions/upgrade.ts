import { releaseWal } from "../engines/postgres/wal-slot.ts";
import { refreshDatabase } from "../upgrade/aftercare.ts";
import { rehearseUpgrade } from "../upgrade/checks/rehearse.ts";
import { allowSwap } from "../upgrade/online/allow-swap.ts";
import { resumePgBouncer } from "../upgrade/online/pgbouncer.ts";
import { previewUpgrade } from "../upgrade/online/preview-copy.ts";
import { upgradeOnline, withdraw } from "../upgrade/online/upgrade-online.ts";
import { rollBack } from "../upgrade/roll-back.ts";
import { snapshotBase, snapshotTail } from "../upgrade/snapshot/snapshot.ts";
import { stageSnapshot, swapInSnapshot } from "../upgrade/snapshot/undo.ts";
import { upgradeData } from "../upgrade/upgrade-data.ts";
import { leaveVolume } from "../upgrade/volume/leave-volume.ts";
import { tidyVolume } from "../upgrade/volume/tidy-volume.ts";

export const upgradeActions = {
  "postgres-rehearse": rehearseUpgrade,
  "postgres-snapshot-base": snapshotBase,
  "postgres-snapshot-tail": snapshotTail,
  "postgres-upgrade": upgradeData,
  "postgres-upgrade-online": upgradeOnline,
  "postgres-allow-swap": allowSwap,
  "postgres-preview-upgrade": previewUpgrade,
  "postgres-resume-pgbouncer": resumePgBouncer,
  "postgres-withdraw": withdraw,
  "postgres-stage-snapshot": stageSnapshot,
  "postgres-swap-in-snapshot": swapInSnapshot,
  "postgres-refresh": refreshDatabase,
  "postgres-roll-back": rollBack,
  "postgres-release-wal": releaseWal,
  "postgres-leave-volume": leaveVolume,
  "postgres-tidy": tidyVolume,
};
