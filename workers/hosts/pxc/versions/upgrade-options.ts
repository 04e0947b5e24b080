import { Refusal } from "../../../../shared/errors.ts";
import { kubeTime } from "../../../../shared/format.ts";
import { type PxcCluster, pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { parseSchedule, type Schedule } from "../../../../shared/schedule/cron.ts";
import { nextTick } from "../../../../shared/schedule/ticks.ts";
import type { Run } from "../../../runtime/run.ts";
import type { MembersView } from "../../host.ts";
import type { Capability, Findings } from "../cluster/capability.ts";
import { strategyOf } from "../cluster/update-strategy.ts";
import { chooseImages } from "./choose-images.ts";
import { askVersionService, versionUrl } from "./version-service.ts";

/** On a cluster: when the version service was last asked, or its schedule began. */
export const VERSION_CHECK = "refloat.dev/version-check";

const OFF = ["", "disabled", "never"];

/** Puts the version service's images into the spec. The trial and the roll-out then treat them like any other. */
export const upgradeOptions: Capability = {
  name: "version-check",
  async tend({ run, view }) {
    const { spec, metadata } = run.object;
    if (OFF.includes(spec?.upgradeOptions?.apply?.toLowerCase() ?? "")) {
      if (metadata.annotations?.[VERSION_CHECK]) await run.patchMetadata({ annotations: { [VERSION_CHECK]: null } });
      return {};
    }
    try {
      return await checkOnSchedule(run, view);
    } catch (error) {
      // The cluster itself is healthy, so its state does not change.
      if (!(error instanceof Refusal)) throw error;
      return { warnings: [{ reason: error.reason, message: `No version is looked up. ${error.message}` }] };
    }
  },
};

async function checkOnSchedule(run: Run<PxcCluster>, view: MembersView): Promise<Findings> {
  const [schedule, url] = [scheduleOf(run.object), versionUrl(run.object)];
  const now = Date.now();
  const last = Date.parse(run.object.metadata.annotations?.[VERSION_CHECK] ?? "");
  const hasBegun = last <= now + 60_000;
  if (hasBegun && nextTick(schedule, last) > now) return { recheckMs: nextTick(schedule, last) - now };
  // A tick waits for a pause, a restore, a trial or a roll-out to end. Not for an error, which a new image may mend.
  const isBusy = run.object.status?.state === "initializing" || !view.members.every(({ ready }) => ready);
  if (hasBegun && (isBusy || view.wanted === 0)) return {};

  const images = hasBegun ? await lookUp(run, url) : {};
  const changes = Object.entries(images);
  const { metadata } = run.object;
  run.object = await run.services.kube.patch(pxcClusterKind, metadata, {
    metadata: { resourceVersion: metadata.resourceVersion, annotations: { [VERSION_CHECK]: kubeTime(new Date(now)) } },
    spec: Object.fromEntries(changes.map(([block, image]) => [block, { image }])),
  });
  if (changes.length > 0) {
    const list = changes.map(([block, image]) => `spec.${block}.image to ${image}`).join(", ");
    await run.event({ type: "Normal", reason: "NewVersion", message: `Set ${list}, as ${url.host} advises.` });
  }
  return { recheckMs: nextTick(schedule, now) - now };
}

async function lookUp(run: Run<PxcCluster>, url: URL): Promise<Record<string, string>> {
  try {
    return chooseImages(run.object, await askVersionService(url));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const message = `${error.message} It is asked again at the schedule's next tick.`;
    await run.event({ type: "Warning", reason: error.reason, message });
    return {};
  }
}

function scheduleOf(cluster: PxcCluster): Schedule {
  const invalid = (message: string): Refusal => new Refusal("InvalidUpgradeOptions", message);
  if (strategyOf(cluster) !== "SmartUpdate") throw invalid("Set spec.updateStrategy to SmartUpdate.");
  try {
    return parseSchedule(cluster.spec?.upgradeOptions?.schedule ?? "");
  } catch (error) {
    throw error instanceof Refusal ? invalid(`spec.upgradeOptions.schedule is not valid. ${error.message}`) : error;
  }
}
