import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { applyCrds } from "../../infra/stack/servers.ts";
import { healthCheckKind } from "../../shared/resources/fleet/cluster-api.ts";
import { resourceBindingKind, TEMPLATE } from "../../shared/resources/fleet/resource-binding.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { createAccount } from "../support/accounts.ts";
import { apiClient, scrape } from "../support/api-client.ts";
import { expectAccessible, launchBrowser, openPage, PHONE } from "../support/browser.ts";
import { shellIn } from "../support/shell.ts";
import { until } from "../support/until.ts";
import { startWorld, type World } from "../support/world.ts";

const KINDS = [resourceBindingKind.kind, healthCheckKind.kind];
const MISSING = 'tokyo does not answer: <b id="injected">timeout</b>';
const RESTRICTED = "3 Machines are not healthy, and maxUnhealthy is 1.";
let world: World;

// No worker runs, so the statuses stay as they are written here.
beforeAll(async () => {
  world = await startWorld({ REFLOAT_ENABLED_KINDS: KINDS.join() });
  await world.stopWorker();
  await applyCrds(world.kube, undefined, KINDS);
  const lastTransitionTime = new Date().toISOString();
  const template = { annotations: { [TEMPLATE]: "true" } };
  await world.create(backupKind, "nightly", { pxcCluster: "shop", storageName: "s3" }, template);
  const binding = await world.create(resourceBindingKind, "nightly", {
    resource: { apiVersion: backupKind.apiVersion, kind: backupKind.kind, name: "nightly" },
    clusters: [{ name: "paris" }, { name: "tokyo" }],
  });
  await world.kube.replaceStatus(resourceBindingKind, {
    ...binding,
    status: {
      conditions: [{ type: "FullyApplied", status: "False", reason: "Failed", message: MISSING, lastTransitionTime }],
      aggregatedStatus: [
        { clusterName: "paris", applied: true, health: "Healthy", status: { state: "Succeeded" } },
        { clusterName: "tokyo", applied: false, appliedMessage: "timeout" },
      ],
    },
  });
  const check = await world.create(healthCheckKind, "workers", { clusterName: "paris", selector: {} });
  const conditions = [{ type: "RemediationAllowed", status: "False", message: RESTRICTED, lastTransitionTime }];
  const status = { expectedMachines: 5, currentHealthy: 2, remediationsAllowed: 0, conditions };
  await world.kube.replaceStatus(healthCheckKind, { ...check, status });
  await until(async () => {
    const api = apiClient(world.url, world.token);
    expect((await api.get("/bindings")).items).toMatchObject([{ health: "warning", problem: MISSING }]);
    expect((await api.get("/machine-checks")).items).toMatchObject([{ health: "critical", problem: RESTRICTED }]);
  });
});
afterAll(() => world.stop());

test("the API shows each kind to those who may list it, and takes no template for an operation", async () => {
  const account = await createAccount(world, "viewer");
  await account.grant([{ apiGroups: ["work.karmada.io"], resources: ["resourcebindings"], verbs: ["list"] }]);
  const api = apiClient(world.url, account.token);
  await until(async () => expect((await api.get("/bindings")).total).toBe(1));
  expect((await api.get("/machine-checks")).total).toBe(0);
  expect((await apiClient(world.url, world.token).get("/operations")).total).toBe(0);
});

test("the metrics name the member that is missing, and count the machines", async () => {
  const metrics = await scrape(world.url, world.token);
  expect(metrics).toContain('refloat_bindings{health="warning"} 1');
  expect(metrics.match(/^refloat_binding_member_problem.*/gm)).toEqual([
    `refloat_binding_member_problem{binding_namespace="${world.namespace}",binding="nightly",member="tokyo",problem="NotApplied"} 1`,
  ]);
  expect(metrics).toMatch(/^refloat_machine_check_healthy_machines\{.*check="workers",cluster="paris"\} 2$/m);
});

test("refloat status lists both", async () => {
  const { stdout } = await shellIn(world.home, world.env).run(`refloat status -n ${world.namespace}`);
  expect(stdout).toMatch(/nightly +Backup\/nightly +warning +paris=Succeeded,tokyo=NotApplied +tokyo does not answer/);
  expect(stdout).toMatch(/workers +paris +critical +2\/5 +3 Machines/);
});

test("the dashboard shows both on a phone, with their messages as text", async () => {
  const browser = await launchBrowser();
  onTestFinished(() => browser.close());
  const page = await openPage(browser, world.url, PHONE);
  await page.getByLabel("Token").fill(world.token);
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "Clusters" }).tap();
  for (const text of [MISSING, "paris: Succeeded", RESTRICTED, "2 of 5"]) await page.getByText(text).waitFor();
  await expectAccessible(page);
});
