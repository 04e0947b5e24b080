import { afterAll, beforeAll, expect, it } from "vitest";
import { leaseKind } from "../../../shared/resources/core.ts";
import { type PxcRestore, pxcRestoreKind } from "../../../shared/resources/operations/restore.ts";
import { claimDatabase, databaseHolder, releaseDatabase } from "../../../workers/runtime/database-lease.ts";
import { CONTINUE, wait } from "../../../workers/runtime/step.ts";
import { type Sandbox, startSandbox } from "../../support/sandbox.ts";
import { until } from "../../support/until.ts";
import { scriptedOperation, step } from "./scripted-operation.ts";

let box: Sandbox;
beforeAll(async () => {
  box = await startSandbox();
});
afterAll(() => box.stop());

/** Restores of one database, each of which holds it until the test lets it end. */
function restoresOf(database: string, { release = true, inLine = true } = {}) {
  const target = { kind: "PerconaXtraDBCluster", name: database };
  const mayEnd = new Set<string>();
  const isRival = ({ spec, status }: PxcRestore) =>
    inLine && spec?.pxcCluster === database && !["Succeeded", "Failed"].includes(status?.state ?? "");
  const scripted = scriptedOperation(box, {
    steps: [
      step("claim", (run) => claimDatabase(run, target, isRival), { cancellable: true }),
      step("work", async ({ object }) => (mayEnd.has(object.metadata.name) ? CONTINUE : wait("Working", "Working."))),
    ],
    close: release ? [step("release", (run) => releaseDatabase(run, target).then(() => CONTINUE))] : [],
  });
  return {
    ...scripted,
    create: (name: string) => box.create(pxcRestoreKind, name, { pxcCluster: database }),
    end: (name: string) => mayEnd.add(name) && scripted.run(name),
    holder: async () => (await databaseHolder(box.kube, box.namespace, target))?.name,
  };
}

it("serves operations in creation order, says whom each waits for, and wakes the next", async () => {
  const { create, run, end, holder, woken } = restoresOf("line");
  const { creationTimestamp } = (await create("z")).metadata;
  await until(() => expect(Date.now()).toBeGreaterThan(Date.parse(creationTimestamp) + 1000));
  await create("r-2");
  await create("r-10");

  expect((await run("r-10")).comments).toBe(
    "Waiting for PerconaXtraDBClusterRestore z, which is ahead in line for line.",
  );
  expect((await run("z")).state).toBe("work");
  expect((await run("r-2")).comments).toBe("Waiting for PerconaXtraDBClusterRestore z, which holds line.");
  await end("z");
  expect(await holder()).toBeUndefined();
  expect(woken.map(({ key }) => key.name)).toContain("r-2");
  expect((await run("r-10")).comments).toMatch(/r-2, which is ahead/);
  await run("r-2");
  expect(await holder()).toBe("r-2");
  await end("r-2");
  expect((await end("r-10")).state).toBe("Succeeded");
  const leases = await box.kube.list(leaseKind, { namespace: box.namespace });
  expect(leases.filter(({ metadata }) => metadata.name.endsWith("-line"))).toEqual([]);
});

it("keeps databases apart, also those with the longest names", async () => {
  const [one, two] = [restoresOf(`${"d".repeat(252)}1`), restoresOf(`${"d".repeat(252)}2`)];
  await Promise.all([one.create("one"), two.create("two")]);
  await Promise.all([one.run("one"), two.run("two")]);
  expect([await one.holder(), await two.holder()]).toEqual(["one", "two"]);
});

it("stays with its holder when a waiter is cancelled, and while the deleted holder is still at work", async () => {
  const { create, run, holder } = restoresOf("held");
  for (const name of ["held-1", "held-2", "held-3"]) await create(name).then(() => run(name));
  for (const name of ["held-1", "held-2"]) await box.kube.delete(pxcRestoreKind, box.id(name)).then(() => run(name));
  expect(await box.kube.get(pxcRestoreKind, box.id("held-2"))).toBeUndefined();
  expect((await run("held-3")).comments).toMatch(/held-1, which holds/);
  expect(await holder()).toBe("held-1");
});

it("is taken over from a holder that has ended, and from one that is gone though its name is in use again", async () => {
  const { create, run, end, holder } = restoresOf("left", { release: false });
  for (const name of ["left-1", "left-2", "left-3"]) await create(name).then(() => run(name));
  await end("left-1");
  await run("left-2");
  expect(await holder()).toBe("left-2");

  const { finalizers } = (await box.get(pxcRestoreKind, "left-2")).metadata;
  await box.patch(pxcRestoreKind, "left-2", { metadata: { finalizers: null } });
  await box.kube.delete(pxcRestoreKind, box.id("left-2"));
  await box.create(pxcRestoreKind, "left-2", { pxcCluster: "another" }, { finalizers });
  await run("left-3");
  expect(await holder()).toBe("left-3");
});

it("goes to exactly one of many that claim at once, whether it is free or was left behind", async () => {
  const { create, run, end, holder } = restoresOf("race", { release: false, inLine: false });
  const names = new Set(["race-1", "race-2", "race-3", "race-4", "race-5"]);
  await Promise.all([...names].map(create));
  while (names.size > 0) {
    const states = await Promise.all([...names].map(async (name) => ({ name, ...(await run(name)) })));
    const winner = String(await holder());
    expect(states.filter(({ state }) => state === "work")).toMatchObject([{ name: winner }]);
    await end(winner);
    names.delete(winner);
  }
});
