import type { Browser } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { kubeTime } from "../../shared/format.ts";
import { PROTECTION } from "../../shared/resources/annotations.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import type { Protection } from "../../shared/resources/policy/protection.ts";
import { mapAll } from "../../shared/storage/map-in-order.ts";
import { launchBrowser, openPage } from "../support/browser.ts";
import { startWorld, type World } from "../support/world.ts";
import { figure, publish } from "./figures.ts";

const DATABASES = 1000;
const RUNS = 5;

/** In the page: the time at which the frame after its count of databases first reads `text` is drawn. */
const drawn = (text: string) => `new Promise((done) => {
  const look = () => document.querySelector(".search + span")?.textContent === "${text}"
    ? requestAnimationFrame(() => setTimeout(() => done(performance.now())))
    : setTimeout(look);
  look();
})`;

let world: World;
let browser: Browser;

beforeAll(async () => {
  [world, browser] = await Promise.all([startWorld(), launchBrowser()]);
  // Only the objects are wanted, and a worker would start a server for each.
  await world.stopWorker();
  const at = kubeTime(new Date());
  await mapAll(Array(DATABASES).keys(), { limit: 8 }, (index) => {
    const protection: Protection = {
      status: index % 50 === 49 ? "False" : "True",
      reason: "Judged",
      message: "What a worker found when it last looked at the database's backups and its archive.",
      lastBackup: { kind: "Backup", name: `db-${index}-nightly`, at },
      schedules: [{ name: "nightly", action: "Backup", schedule: "@daily", nextRun: at }],
    };
    const backup = { storages: world.storages, pitr: { enabled: true, storageName: "s3" } };
    const annotations = { [PROTECTION]: JSON.stringify(protection) };
    return world.create(pxcClusterKind, `db-${index}`, { pxc: { size: 3 }, backup }, { annotations });
  });
});

afterAll(() => Promise.all([browser?.close(), world?.stop()]));

test("the fleet's page with 1,000 databases", async () => {
  const page = await openPage(browser, world.url);
  await page.getByLabel("Token").fill(world.token);
  await page.keyboard.press("Enter");
  await page.getByText("1,000 databases").waitFor();
  expect(await page.locator("tbody .badge.critical").count()).toBe(DATABASES / 50);

  const loads: number[] = [];
  const searches: number[] = [];
  for (let run = 0; run < RUNS; run++) {
    await page.reload({ waitUntil: "commit" });
    loads.push(await page.evaluate(drawn("1,000 databases")));
    const search = `(async () => {
      const started = performance.now();
      Object.assign(document.querySelector(".search input"), { value: "db-7" }).dispatchEvent(new Event("input"));
      return (await ${drawn("111 databases")}) - started;
    })()`;
    searches.push(await page.evaluate(search));
  }
  const median = (values: number[]) => values.sort((a, b) => a - b)[RUNS >> 1] ?? Number.NaN;
  publish([
    figure("dashboard: open a fleet of 1,000", median(loads), "ms", 1000),
    figure("dashboard: search a fleet of 1,000", median(searches), "ms", 100),
  ]);
});
