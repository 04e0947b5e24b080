import { expect, test } from "vitest";
import { targetOfPreview } from "../../../infra/cli/preview/new-preview.ts";
import { newTunnelKeys } from "../../../shared/crypto/tunnel-keys.ts";
import { type Readers, readerOf } from "../../../shared/database/retention/readers.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import type { Preview, PreviewSpec } from "../../../shared/resources/operations/preview.ts";
import { callerOf } from "../../../workers/operations/preview/check-request.ts";

const UUID = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
const keys = await newTunnelKeys();

const object = <T>(kind: string, spec: object, state?: string) =>
  ({
    apiVersion: "refloat.dev/v1alpha1",
    kind,
    metadata: { name: "one", generation: 1 },
    spec,
    status: { state },
  }) as T;
const caller = (spec: PreviewSpec) => callerOf(object<Preview>("Preview", { clientCertificate: keys.cert, ...spec }));

test.each([
  ["latest", { type: "latest" }],
  ["2h", { type: "date", at: 0 }],
  ["2026-03-01 12:00", { type: "date", at: Date.UTC(2026, 2, 1, 12) }],
  [`${UUID}:42`, { type: "transaction", gtid: { source: UUID, number: 42 } }],
  ["0-1-42", { type: "transaction", gtid: { number: 42 } }],
  ["2026-3-001", { type: "transaction", gtid: { number: 1 } }],
  ["1234", { type: "mark", xid: 1234 }],
  ["0/10", { type: "transaction", gtid: { number: 16 } }],
])("--at %s is a point", (at, target) => {
  expect(targetOfPreview({ at }, 7_200_000)).toMatchObject(target);
});

test.each(["2026-03-01", "2026-02-30 12:00", "1-2-3 4:5", `${UUID}:42-45`, "soon"])("--at %s is refused", (at) => {
  expect(() => targetOfPreview({ at })).toThrow(`--at "${at}" is not a point`);
});

test("a preview waits a quarter of an hour unless it says otherwise, within bounds", () => {
  expect(caller({})).toEqual({ clientCertificate: keys.cert, idleSeconds: 900 });
  for (const idleSeconds of [0, 9, 28_801]) expect(() => caller({ idleSeconds })).toThrow("spec.idleSeconds");
});

test("a preview takes one certificate, and no key", () => {
  for (const clientCertificate of [undefined, "", "text", keys.key, `${keys.cert}\n${keys.key}`, keys.cert.repeat(2)])
    expect(() => caller({ clientCertificate })).toThrow("spec.clientCertificate is not valid");
});

test("a backup is kept for an unfinished preview of it, and for an unfinished undo in its database", () => {
  const backup = object<Backup>("Backup", { pxcCluster: "db" }, "Succeeded");
  const reader = (some: Partial<Readers>) =>
    readerOf(backup, { restores: [], drills: [], previews: [], undos: [], ...some });
  expect(reader({ previews: [object("Preview", { backupName: "one" }, "Restoring")] })).toBe("Preview one");
  expect(reader({ previews: [object("Preview", { backupName: "two" }, "Restoring")] })).toBeUndefined();
  expect(reader({ previews: [object("Preview", { backupName: "one" }, "Failed")] })).toBeUndefined();
  expect(reader({ undos: [object("Undo", { pxcCluster: "db" })] })).toBe("Undo one");
  expect(reader({ undos: [object("Undo", { pxcCluster: "other" })] })).toBeUndefined();
  expect(reader({ undos: [object("Undo", { pxcCluster: "db" }, "Succeeded")] })).toBeUndefined();
});
