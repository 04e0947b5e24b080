import { pino } from "pino";
import { withFreshness } from "../../../shared/api/freshness.ts";
import {
  type Liveness,
  readPublishedLiveness,
  readVitals,
  unknownLiveness,
  WATCHER_LEASE,
} from "../../../shared/api/liveness.ts";
import type { DatabaseView } from "../../../shared/api/views.ts";
import { messageOf } from "../../../shared/errors.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { openQueues } from "../../../shared/queue/queues.ts";
import { servedQueues } from "../../../shared/queue/work-key.ts";
import { readSettings } from "../../../shared/settings.ts";

export type LivenessReader = (installation?: string) => Promise<Liveness>;

/**
 * How well each verdict is kept up. One that names its installation is answered by that Lease. Others were made
 * without one, as on the local stack, and then Redis answers.
 */
export function livenessReader(kube: KubeClient, env: NodeJS.ProcessEnv): LivenessReader {
  const known = new Map<string | undefined, Promise<Liveness>>();
  return (installation) => {
    const liveness = known.get(installation) ?? (installation ? fromLease(kube, installation) : fromRedis(env));
    known.set(installation, liveness);
    return liveness;
  };
}

export async function asItStands(view: DatabaseView, livenessFor: LivenessReader): Promise<DatabaseView> {
  if (!view.backedUp || !view.protection) return view;
  return withFreshness(view, await livenessFor(view.protection.installation), Date.now());
}

function fromLease(kube: KubeClient, namespace: string): Promise<Liveness> {
  return readPublishedLiveness(kube, namespace).catch((error) =>
    unknownLiveness(
      `Whether Refloat runs cannot be told, since Lease ${namespace}/${WATCHER_LEASE} cannot be read: ${messageOf(error).replace(/\.$/, "")}.`,
    ),
  );
}

async function fromRedis(env: NodeJS.ProcessEnv): Promise<Liveness> {
  const settings = readSettings(env);
  if (!settings.redis)
    return unknownLiveness(
      "Whether Refloat runs cannot be told. Load the local stack's env file, or set REFLOAT_REDIS_URL.",
    );
  const queues = await openQueues(settings, pino({ enabled: false }));
  try {
    return (await readVitals(queues, servedQueues(settings))).liveness;
  } finally {
    await queues.close();
  }
}
