import { expect, it } from "vitest";
import { KubeError, type ListOptions } from "../../../shared/kube/kube-client.ts";
import { narrowing } from "../../../shared/kube/narrow-list.ts";
import { pxcBackupKind } from "../../../shared/resources/operations/backup.ts";
import { naming } from "../../../shared/resources/operations/database-fields.ts";

const settled = () => new Promise((resolve) => setImmediate(resolve));

it("where a CRD cannot select, callers share a list, but never one that began before they asked", async () => {
  const answers: ((objects: never[]) => void)[] = [];
  const list = narrowing(async (_kind, options?: ListOptions) => {
    if (options?.fieldSelector) throw new KubeError(400, "field label not supported");
    return new Promise<never[]>((resolve) => answers.push(resolve));
  });
  const ask = (name: string) => list(pxcBackupKind, naming({ namespace: "ns", name }, "pxc"));
  const first = ask("a");
  await settled();
  const later = [ask("b"), ask("c"), ask("d")];
  answers[0]?.(["old"] as never[]);
  expect(await first).toEqual(["old"]);
  await settled();
  answers[1]?.(["new"] as never[]);
  expect(await Promise.all(later)).toEqual([["new"], ["new"], ["new"]]);
  expect(answers).toHaveLength(2);
});
