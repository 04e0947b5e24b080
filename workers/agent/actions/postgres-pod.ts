import { handOver, identifyPrimary, probePrimary } from "../upgrade/pod/hand-over.ts";
import { checkReplica, dropReplica, rebuildReplica } from "../upgrade/pod/replica.ts";

/** What an upgrade needs only where PostgreSQL runs in pods. */
export const podActions = {
  "postgres-hand-over": handOver,
  "postgres-probe": probePrimary,
  "postgres-identify": identifyPrimary,
  "postgres-check-replica": checkReplica,
  "postgres-drop-replica": dropReplica,
  "postgres-rebuild-replica": rebuildReplica,
};
