import { expect, test } from "vitest";
import type { Database } from "../../../shared/database/database.ts";
import { readMirrors } from "../../../shared/database/mirrors.ts";
import { secretRefsIn } from "../../../shared/kube/secret-ref.ts";
import { readRules } from "../../../shared/recovery/retention/rules.ts";

const s3 = (bucket: string, more = {}) => ({ s3: { bucket, credentialsSecret: bucket, ...more } });
const database = { storages: { main: s3("main"), claim: { type: "filesystem" } }, archive: {} } as unknown as Database;
const read = (...mirrors: object[]) => readMirrors({ spec: { mirrors } } as never, database);
const far = { name: "far", storage: s3("far") };

test.each([
  [{ storage: s3("b") }, "spec.mirrors[1].name is missing"],
  [{ name: "two words", storage: s3("b") }, "spec.mirrors[1].name is missing or unusable"],
  [{ name: " far", storage: s3("b") }, 'has the name "far" twice'],
  [{ name: "b" }, "spec.mirrors[1].storage is missing"],
  [{ name: "b", s3: s3("b").s3 }, "spec.mirrors[1].storage is missing"],
  [{ name: "b", storage: { type: "filesystem" } }, 'spec.mirrors[1].storage.type is "filesystem"'],
  [{ name: "b", storage: s3("s3://main/") }, "is the same place as storage main"],
  [{ name: "b", storage: s3(" far ") }, "is the same place as mirror far"],
  [{ name: "b", storage: s3("b"), retension: {} }, "spec.mirrors[1].retension is no field"],
  [{ name: "b", storage: s3("b"), retention: { keep: 1, Daily: 7 } }, "spec.mirrors[1].retention.Daily is no field"],
  [{ name: "b", storage: s3("b"), retention: { keep: 1, dryRun: true } }, "retention.dryRun is no field"],
  [{ name: "b", storage: s3("b"), retention: { window: "a week" } }, 'spec.mirrors[1].retention.window is "a week"'],
  [{ name: "b", storage: s3("b"), retention: { window: "7d" }, lock: { enabled: false } }, "lock.enabled is no field"],
  [{ name: "b", storage: s3("b"), lock: {} }, "spec.mirrors[1].retention.window is not set"],
])("%j is refused, and the mirror before it stands", (mirror, message) => {
  const [first, second] = read(far, mirror);
  expect(first).toMatchObject({ name: "far", storage: { bucket: "far" } });
  expect(second.refusal.message).toContain(message);
  expect(second.name).not.toBe("far");
});

test("a bucket of the same name is another place at another endpoint, or under a prefix", () => {
  const found = read(
    { name: "a", storage: s3("main", { endpointUrl: "https://far.example" }) },
    { name: "b", storage: s3("main/copy") },
  );
  expect(found.map(({ refusal }) => refusal)).toEqual([undefined, undefined]);
});

test("a container of the same name is another place in another account", () => {
  const azure = (name: string) => ({ name, storage: { azure: { container: "backups", credentialsSecret: name } } });
  expect(read(azure("a"), azure("b")).map(({ refusal }) => refusal)).toEqual([undefined, undefined]);
});

test.each([
  { keep: 1, montly: 6 },
  { keep: 1, dryrun: true },
])("the database's own retention of %j is a problem", (retention) => {
  expect(readRules([], retention).problems).toEqual([
    expect.stringContaining(`spec.retention.${Object.keys(retention)[1]} is no field`),
  ]);
});

test("a task that has spares starts without any one site's Secret, but not without its key", () => {
  const [own, spare] = read({ name: "own", storage: s3("own") }, far);
  const encryption = { current: { secretName: "keys", secretKey: "key" }, others: [] };
  const required = (input: object) =>
    new Set(secretRefsIn(input).flatMap((ref) => (ref.optional ? [] : ref.secretName)));
  expect(required({ ...own.storage, encryption, spares: [spare] })).toEqual(new Set(["keys"]));
  expect(required({ ...own.storage, encryption })).toEqual(new Set(["own", "keys"]));
});
