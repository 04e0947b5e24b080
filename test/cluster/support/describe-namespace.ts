import { stringify } from "yaml";
import { messageOf } from "../../../shared/errors.ts";
import type { Kind } from "../../../shared/kube/kube-client.ts";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { pxcBackupKind } from "../../../shared/resources/operations/backup.ts";
import { pxcRestoreKind } from "../../../shared/resources/operations/restore.ts";
import { UPGRADE_KINDS } from "../../../shared/resources/operations/upgrade.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { podKind } from "./pods.ts";
import { kube, kubectl } from "./test-node.ts";

export const SERVED_KINDS: Kind[] = [
  pxcClusterKind,
  pxcBackupKind,
  pxcRestoreKind,
  postgresClusterKind,
  ...UPGRADE_KINDS,
];
const LINES = 25;

/** What a person would look at after a failure: statuses, workloads, the last Events, and the end of every log. */
export async function describeNamespace(namespace: string): Promise<string> {
  const sections: string[] = [];
  const add = (title: string, text: string | undefined): void => {
    if (text?.trim()) sections.push(`--- ${title}\n${text.trimEnd()}`);
  };
  for (const kind of SERVED_KINDS) {
    for (const { metadata, status } of await kube.list(kind, { namespace })) {
      add(`${kind.kind} ${metadata.name}`, stringify({ annotations: metadata.annotations, status }));
    }
  }
  add("Workloads", await kubectl("get", "pods,jobs,statefulsets,pvc", `--namespace=${namespace}`));
  add("Events", (await kubectl("events", `--namespace=${namespace}`)).split("\n").slice(-LINES).join("\n"));
  for (const { metadata, spec, status } of await kube.list(podKind, { namespace })) {
    for (const { name: container } of [...(spec.initContainers ?? []), ...spec.containers]) {
      const log = (previous: boolean): Promise<string | undefined> =>
        kube.podLog(metadata, { container, tailLines: LINES, previous }).catch(messageOf);
      if (status?.containerStatuses?.some(({ restartCount }) => restartCount > 0)) {
        add(`${metadata.name} ${container}, before its restart`, await log(true));
      }
      add(`${metadata.name} ${container}`, await log(false));
    }
  }
  return sections.join("\n");
}
