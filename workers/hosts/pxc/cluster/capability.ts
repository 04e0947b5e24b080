import type { PxcCluster, PxcClusterStatus } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Run } from "../../../runtime/run.ts";
import type { MembersView, MembersWarning } from "../../host.ts";

/**
 * One thing that a cluster needs beside its members. Both steps are level-triggered and never wait.
 * A Refusal puts the cluster in `error`, and any other error is shown and tried again.
 * Neither stops the members' upkeep or another capability.
 */
export interface Capability {
  /** Lower-case words with dashes. Stored on the Lease, and shown in status. */
  name: string;
  /** Runs before the members' objects are written, for what their pods need. */
  prepare?(run: Run<PxcCluster>): Promise<Findings>;
  /** Runs after the members' objects are written, also for a paused cluster and for one whose spec was refused. */
  tend?(turn: Turn): Promise<Findings>;
}

export interface Turn {
  /** `run.object` is the cluster, and follows writes that are made through `run`. */
  run: Run<PxcCluster>;
  view: MembersView;
  /** This capability held the Lease when its turn began. */
  held: boolean;
  /**
   * Takes or keeps the database's Lease. Returns undefined once it is held, else a sentence that says who has it.
   * The Lease is let go after the first turn that ends without this call, unless by a passing fault.
   * Do not hold it while waiting for a roll-out or for a person: restores and other capabilities need it too.
   */
  claim(): Promise<string | undefined>;
}

export interface Findings {
  /** Laid over the cluster's status. The `size` and `ready` of `haproxy` and `proxysql` are added to the totals. */
  status?: Partial<PxcClusterStatus>;
  /** Each is a sentence for `status.message`, and keeps the cluster from being `ready`. */
  pending?: string[];
  /** Each is a sentence for `status.message` that leaves the state as it is. */
  notes?: string[];
  warnings?: MembersWarning[];
  /** Run again within so long, also when the cluster is idle. */
  recheckMs?: number;
}
