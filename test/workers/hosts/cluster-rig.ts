import { pino } from "pino";
import { expect } from "vitest";
import type { Kind, KubeObject } from "../../../shared/kube/kube-client.ts";
import type { Reconcile } from "../../../shared/queue/work-key.ts";
import { eventKind, secretKind } from "../../../shared/resources/core.ts";
import type { Seams, Services } from "../../../workers/runtime/run.ts";
import { eventually, type LocalRig } from "../platform/local/local-rig.ts";

/** One cluster whose workflow runs only when the test says so. */
export function drivenCluster<T extends KubeObject>(
  { namespace, host: { kube } }: LocalRig,
  seams: Seams,
  workflow: (services: Services) => Reconcile,
  kind: Kind<T>,
  name: string,
) {
  const id = { namespace, name };
  const reconcile = workflow({ kube, ...seams, log: pino({ level: "silent" }), enqueue: async () => {} });
  const run = () => reconcile({ kind: kind.kind, ...id });
  const read = async () => (await kube.get(kind, id)) as T;
  return {
    id,
    run,
    read,
    create: (spec: object) => kube.create(kind, { metadata: id, spec }),
    patch: (patch: object) => kube.patch(kind, id, patch),
    until: (status: object) =>
      eventually(async () => {
        await run();
        const cluster = await read();
        expect(cluster.status, JSON.stringify(cluster.status)).toMatchObject(status);
        return cluster;
      }),
    async remove() {
      await kube.delete(kind, id);
      await eventually(async () => expect(await run()).toEqual({}));
    },
    async events() {
      const events = await kube.list(eventKind, { namespace, fieldSelector: `involvedObject.name=${name}` });
      return events.map(({ type, reason, message }) => `${type} ${reason}: ${message}`).join("\n");
    },
    async secret(secretName: string, key: string) {
      const secret = await kube.get(secretKind, { namespace, name: secretName });
      return Buffer.from(secret?.data?.[key] ?? "", "base64").toString();
    },
    setSecret(secretName: string, key: string, value: string) {
      const data = { [key]: Buffer.from(value).toString("base64") };
      return kube.patch(secretKind, { namespace, name: secretName }, { data });
    },
  };
}
