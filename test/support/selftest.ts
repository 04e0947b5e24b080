import { poll } from "../../infra/stack/poll.ts";
import type { Kind, KubeClient } from "../../shared/kube/kube-client.ts";
import { claimKind, leaseKind, secretKind } from "../../shared/resources/core.ts";
import { OPERATION_KINDS } from "../../shared/resources/operations/operation-kinds.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import * as workloads from "../../shared/resources/workloads.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import type { shellIn } from "./shell.ts";

const KINDS: Kind[] = [
  ...[pxcClusterKind, backupPolicyKind, secretKind, claimKind, leaseKind],
  ...OPERATION_KINDS,
  ...Object.values(workloads),
];

/** Each object of a namespace, in the version of its spec or its secrets, and each stored object. */
export async function inventory(kube: KubeClient, namespace: string, stores: ObjectStore[]) {
  const objects = (await Promise.all(KINDS.map((kind) => kube.list(kind, { namespace })))).flat();
  const lines = objects.map(({ kind, metadata: { name, uid, generation, resourceVersion } }) =>
    [kind, name, uid, kind === "Secret" ? resourceVersion : generation].join(" "),
  );
  for (const store of stores) for await (const { key } of store.list("")) lines.push(store.url(key));
  return lines.sort();
}

export function resultsOf({ steps }: { steps: { name: string; result: string }[] }) {
  return Object.fromEntries(steps.map(({ name, result }) => [name, result]));
}

/** Runs a selftest, and sends it SIGINT once its restore is under way. */
export async function interruptSelftest(
  shell: ReturnType<typeof shellIn>,
  { kube, namespace }: { kube: KubeClient; namespace: string },
  database: string,
) {
  const running = shell.run(`echo $$ > selftest.pid; exec refloat selftest ${database} -n ${namespace} --yes -o json`);
  const isRestoring = async () =>
    (await kube.list(restoreKind, { namespace })).some(({ status }) => status?.state === "Restoring");
  const early = await Promise.race([running, poll("the restore", isRestoring, { timeoutMs: 600_000 })]);
  if (early !== true) throw new Error(`It ended before its restore:\n${early.stdout}${early.stderr}`);
  await shell.ok("kill -INT $(cat selftest.pid)");
  const { code, stdout } = await running;
  return { code, report: JSON.parse(stdout) };
}
