import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { secretReader } from "../../shared/kube/secrets.ts";
import { secretKind } from "../../shared/resources/core.ts";
import type { Entry } from "../support/ledger.ts";
import { story } from "../support/story.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { connectPod, PASSWORDS } from "./support/mysql-sets.ts";
import { PATIENTLY, type ProtectedSet, startSet } from "./support/protected-set.ts";

const step = story("an encrypted database is cloned into another namespace, and from its bucket alone");
const KEY = randomBytes(32).toString("base64");
let set: ProtectedSet;
let staging: ClusterWorld;
let entries: Entry[];

const secretsIn = async (world: ClusterWorld) =>
  (await world.kube.list(secretKind, { namespace: world.namespace, labelSelector: "refloat.dev/clone" })).map(
    ({ metadata }) => metadata.name,
  );

step("the clone has the same rows and its own passwords, and keeps no way into the bucket", async () => {
  set = await startSet({ server: "mariadb", layout: "official", logging: true });
  await set.world.kube.create(secretKind, { metadata: set.world.id("keys"), stringData: { first: KEY } });
  const wrongKey = await set.protect("--key-secret db");
  expect([wrongKey.code, wrongKey.stderr]).toEqual([3, expect.stringContaining("holds no key")]);
  expect(await set.world.kubectl("get", "backuppolicies", "-o", "name")).toBe("");
  expect(await set.protect("--key-secret keys")).toMatchObject({ code: 0 });
  const mistyped = await set.protect("--secret missing --dry-run");
  expect([mistyped.code, mistyped.stderr]).toEqual([3, expect.stringContaining("missing")]);
  expect((await set.protect("--secret s3-credentials --dry-run")).stdout).toContain(
    "credentialsSecret: s3-credentials",
  );
  staging = await startClusterWorld();
  onTestFinished(() => staging.stop(), 600_000);
  await set.ledger.add();
  entries = await set.ledger.read();

  const cloned = await set.shell.run(set.line(`clone db ${staging.namespace}/copy`));
  expect(cloned).toMatchObject({ code: 0, stderr: expect.not.stringContaining("Warning") });
  expect(await set.ledger.read(() => connectPod(staging, "copy-0", "copy"))).toEqual(entries);
  expect(await secretsIn(staging)).toEqual(["copy"]);
  expect(await secretReader(staging.kube, staging.namespace)({ secretName: "copy", secretKey: "root" })).not.toBe(
    PASSWORDS.root,
  );
  (await connectPod(staging, "copy-0", "copy", "app")).destroy();
  const again = await set.shell.run(set.line(`clone db ${staging.namespace}/copy`));
  expect([again.code, again.stderr]).toEqual([3, expect.stringContaining("a clone replaces nothing")]);
  await staging.kubectl("scale", "statefulset/copy", "--replicas=0");
});

step("a clone to the latest commit is refused while the database serves and cannot be read", async () => {
  const setPassword = (root: string) => set.world.kube.patch(secretKind, set.world.id("db"), { stringData: { root } });
  await setPassword("mistyped");
  const { code, stdout, stderr } = await set.shell.run(set.line("clone db unread"));
  expect([code, stdout + stderr]).toEqual([1, expect.stringMatching(/may have committed more.*refused the password/s)]);
  await setPassword(PASSWORDS.root);
});

step("with the database and all its objects gone, one command brings it back under its name", async () => {
  const url = `s3://${set.world.namespace}/shop`;
  await set.world.kubectl(
    "delete",
    "statefulset/db",
    "backuppolicy/db",
    "secret/db",
    "secret/keys",
    "configmap/db-scripts",
  );
  const locked = await set.shell.run(`refloat clone ${url} ${staging.namespace}/db`);
  expect([locked.code, locked.stderr]).toEqual([3, expect.stringContaining("--key-file")]);
  writeFileSync(join(set.shell.home, "backup.key"), KEY);
  await set.shell.ok(`refloat clone ${url} ${staging.namespace}/db --key-file backup.key`);
  expect(await set.ledger.read(() => connectPod(staging, "db-0", "db"))).toEqual(entries);
  expect(await secretsIn(staging)).toEqual(["copy", "db"]);
});

step("it is protected again by one more", async () => {
  await set.shell.ok(`refloat protect statefulset/db -n ${staging.namespace} --storage azure://${staging.namespace}`);
  const status = async () => (await set.shell.json(`refloat status db -n ${staging.namespace}`)).items[0].protection;
  await expect.poll(status, PATIENTLY).toMatchObject({ status: "True", reason: "Restorable" });
});
