import { existsSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { poll } from "../../../infra/stack/poll.ts";
import { messageOf } from "../../../shared/errors.ts";
import type { Kind } from "../../../shared/kube/kube-client.ts";
import { FIRST_MEMBER_ONLY, KEEP_STOPPED, OPERATION } from "../../../shared/resources/annotations.ts";
import { leaseKind } from "../../../shared/resources/core.ts";
import { processFolders } from "../../../workers/platform/local/layout.ts";
import { DATABASE } from "../rig/site.ts";
import type { Round } from "../round.ts";

export interface Belongings {
  clusterKind: Kind;
  /** The folders of the bucket that an object accounts for. */
  folders: string[];
  /** The operations' last words. A folder on the volume may stay if they name it. */
  said: string;
}

/** The archiver may be in the midst of an upload, or still starting after its fault. */
const PATIENCE_MS = 90_000;

export async function checkNothingLeft(round: Round, belongings: Belongings) {
  const nothingLeft = async () => {
    const left = await leftovers(round, belongings);
    if (left.length > 0) throw new Error(left.join("; "));
    return true;
  };
  await poll("nothing to be left over", nothingLeft, { timeoutMs: PATIENCE_MS, intervalMs: 1000 }).catch((error) =>
    round.broke("truth", messageOf(error)),
  );
}

async function leftovers({ rig: { kube, home }, site }: Round, { clusterKind, folders, said }: Belongings) {
  const { namespace } = site;
  const tasks = processFolders(home.root, "task").map((folder) => basename(folder));
  const annotations = (await kube.get(clusterKind, site.id(DATABASE)))?.metadata.annotations ?? {};
  const work = join(site.volume, "work");
  const found = {
    tasks: tasks.filter((name) => name.startsWith(`task_${namespace}_`)),
    agents: site.agents().map(({ action }) => action),
    Leases: (await kube.list(leaseKind, { namespace })).map(({ metadata }) => metadata.name),
    "annotations on the database": [OPERATION, KEEP_STOPPED, FIRST_MEMBER_ONLY].filter((name) => name in annotations),
    "folders on the volume": (existsSync(work) ? readdirSync(work) : []).filter((name) => !said.includes(name)),
    "open uploads": await site.openUploads(),
    "stored objects": (await site.keys()).filter(
      (key) => !folders.some((folder) => `${key}/`.startsWith(`${folder}/`)),
    ),
  };
  return Object.entries(found).flatMap(([what, names]) => (names.length > 0 ? `${what} ${names.slice(0, 5)}` : []));
}
