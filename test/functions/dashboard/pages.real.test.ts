import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { restoreRequestSchema, upgradeRequestSchema } from "../../../shared/api/requests.ts";
import { expectAccessible, launchBrowser, openPage, PHONE } from "../../support/browser.ts";
import { MARKUP } from "./canned-answers.ts";
import { startCannedApi } from "./canned-api.ts";

let browser: Browser;
beforeAll(async () => {
  browser = await launchBrowser();
});
afterAll(() => browser?.close());

async function open(route: string, { suffix = "", ...options }: { suffix?: string; timezoneId?: string } = {}) {
  const api = await startCannedApi(suffix);
  onTestFinished(api.close);
  return { api, page: await openPage(browser, `${api.url}/#/${route}`, options) };
}

const button = (page: Page, name: string | RegExp) => page.getByRole("button", { name });
const see = (page: Page, text: string | RegExp) => page.getByText(text).first().waitFor();
const hasFocus = (page: Page, selector: string) => page.locator(`${selector}:focus`).waitFor();

test("on a phone every page fits, passes axe in both themes, and shows markup as text", async () => {
  const { api, page } = await open("", { suffix: MARKUP, ...PHONE });
  api.answers.databases.length = 5;
  await page.reload();
  async function check(text: string) {
    await see(page, `${text}${MARKUP}`);
    expect(await page.locator("#injected").count()).toBe(0);
    await expectAccessible(page);
  }
  await check("catalog");
  await page.getByRole("link", { name: "store" }).tap();
  await see(page, `shop.sessions${MARKUP}`);
  await button(page, /^DROP TABLE shop.orders,/).tap();
  await check("DROP TABLE shop.orders");
  for (const [route, text] of [
    ["databases/shop/store/backups", "The bucket is full."],
    ["databases/shop/store/retention", "older than the window."],
    ["operations", "The upgrade is blocked."],
    ["restores/shop/store-restore-1", "Part 930 of 1549"],
    ["upgrades/data/hippo-upgrade-1", "adminpack is gone in 18."],
  ] as const) {
    await page.goto(`${api.url}/#/${route}`);
    await check(text);
  }
  api.faults.set("/gone", { status: 404, message: `There is none.${MARKUP}` });
  await page.goto(`${api.url}/#/databases/${encodeURIComponent(MARKUP)}/gone`);
  await check("There is none.");
});

test("by keyboard alone, one of 1,000 databases is found and restored to just before its accident, once", async () => {
  const { api, page } = await open("");
  const { keyboard } = page;
  await see(page, "1,000 databases");
  expect(await page.locator("tbody tr").count()).toBe(50);
  await keyboard.press("/");
  await keyboard.type("shop sto");
  await see(page, /^1 database$/);
  await keyboard.press("Enter");

  await page.getByRole("list", { name: "Changes" }).waitFor();
  const slider = page.getByRole("slider");
  for (let stops = 0; (await page.locator(".slider:focus").count()) === 0; stops++) {
    expect(stops).toBeLessThan(20);
    await keyboard.press("Tab");
  }
  for (const [key, point] of [
    ["End", /^the latest transaction$/],
    ["ArrowLeft", /^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC$/],
    ["ArrowDown", /^just before DROP TABLE shop.orders$/],
    ["+", /DROP TABLE/],
    ["ArrowDown", /CREATE INDEX/],
    ["ArrowDown", /^backup nightly-3$/],
    ["ArrowUp", /CREATE INDEX/],
    ["ArrowUp", /DROP TABLE/],
  ] as const) {
    await keyboard.press(key);
    await expect.poll(() => slider.getAttribute("aria-valuetext"), { timeout: 60_000 }).toMatch(point);
  }
  await keyboard.press("Enter");
  await hasFocus(page, ".plan");
  await see(page, "About 4 min 20 s");
  await keyboard.press("Tab");
  await keyboard.press("ArrowDown");
  await see(page, "This replaces all data of shop/store");
  await keyboard.press("Tab");
  await keyboard.press("Tab");
  await keyboard.type("stor\n");
  expect(await button(page, "Restore the database").isDisabled()).toBe(true);
  await expectAccessible(page);
  expect(api.writes).toEqual([]);

  api.faults.set("/restores", { status: 503, message: "The API server did not answer." });
  await keyboard.type("e");
  await page.locator(".danger:enabled").waitFor();
  await keyboard.press("Enter");
  await see(page, "The API server did not answer.");
  api.faults.clear();
  await keyboard.press("Enter");
  await see(page, "Step 2 of 5");
  const [{ gtid, timeline }] = api.answers.changes.changes;
  const [first, second, ...others] = api.writes;
  expect(restoreRequestSchema.parse(first?.body)).toEqual({
    ...{ namespace: "shop", database: "store", kind: "PerconaXtraDBCluster", confirm: "store", backup: "nightly-3" },
    ...{ target: { type: "transaction", gtid }, timeline },
  });
  expect([first?.key, second, others]).toEqual([expect.stringMatching(/.{16}/), first, []]);
});

test("a time typed in the local zone, or a place on the timeline, is planned as that moment", async () => {
  const { api, page } = await open("databases/shop/store", { timezoneId: "Asia/Kolkata" });
  const planned = async (action: () => Promise<unknown>) => {
    const [request] = await Promise.all([page.waitForRequest(/\/plan\?/), action()]);
    return Object.fromEntries(new URL(request.url()).searchParams);
  };
  const range = await page.locator(".current .range").first().boundingBox();
  const clicked = await planned(() => page.mouse.click((range?.x ?? 0) + 10, (range?.y ?? 0) + 5));
  const sinceStart = Date.parse(clicked.date ?? "") - Date.parse(api.answers.history.timelines[1]?.startedAt ?? "");
  expect(sinceStart / 60_000).toSatisfy((minutes: number) => minutes > 5 && minutes < 20);

  await button(page, /^UTC$/).click();
  await button(page, "Zoom in").click();
  const typed = await planned(() => page.getByLabel("Exact time").fill("2099-03-01 17:30:00"));
  expect(typed).toMatchObject({ type: "date", date: "2099-03-01T12:00:00.000Z" });
  await see(page, "Go back to 2099-03-01 17:30:00 +05:30");

  await see(page, "About 4 min 20 s");
  api.faults.set("/plan", { status: 422, message: "Cannot restore: the binlog archive has a gap." });
  await button(page, "Latest").click();
  await see(page, "the binlog archive has a gap");
  await page.getByLabel("Type store to confirm").fill("store");
  expect(await button(page, "Restore the database").isDisabled()).toBe(true);

  await button(page, "Switch to the dark theme").click();
  await page.reload();
  await see(page, "Local time");
  expect(await page.evaluate("getComputedStyle(document.body).backgroundColor")).toBe("rgb(12, 19, 28)");
});

test("a rehearsal is asked for as a dry run and lists its blockers, and a cancelled restore says so", async () => {
  const { api, page } = await open("databases/data/hippo");
  await button(page, "Rehearse an upgrade").click();
  await page.getByLabel("To PostgreSQL version").fill("9");
  await see(page, "Give a major version from 15 up");
  expect(await button(page, "Start the rehearsal").isDisabled()).toBe(true);
  await page.getByLabel("To PostgreSQL version").fill("18");
  await expectAccessible(page);
  await button(page, "Start the rehearsal").click();
  await see(page, "1 thing blocks the upgrade");
  await see(page, "Rehearsal failed");
  await see(page, "Expected downtime: about 1 min 15 s");
  expect(await button(page, /^Cancel/).count()).toBe(0);
  expect(upgradeRequestSchema.parse(api.writes[0]?.body)).toEqual({
    namespace: "data",
    database: "hippo",
    kind: "PostgresCluster",
    toVersion: 18,
    dryRun: true,
  });

  await page.goto(`${api.url}/#/restores/shop/store-restore-1`);
  await button(page, "Cancel the restore").click();
  await page.keyboard.press("Escape");
  await hasFocus(page, ".page-title button");
  await page.getByRole("dialog", { includeHidden: true }).waitFor({ state: "detached" });
  expect(api.writes).toHaveLength(1);
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").getByRole("button", { name: "Cancel the restore" }).click();
  await page.getByRole("dialog").waitFor({ state: "detached" });
  expect(api.writes[1]?.path).toBe("/api/v1/restores/shop/store-restore-1/cancel");

  api.faults.set("/store-restore-1", { status: 503, message: "The API server did not answer." });
  await see(page, "This may be out of date");
  await see(page, "Step 2 of 5");
  Object.assign(api.answers.operations[0], { phase: "Failed", cancelled: true, cancellable: false });
  api.faults.clear();
  await see(page, "Restore cancelled");
  api.faults.set("/store-restore-1", { status: 404, message: "It does not exist." });
  await see(page, "The restore was cancelled");
});

test("missing rights, an empty fleet and an ended session are each explained", async () => {
  const { api, page } = await open("");
  Object.assign(api.rights, { backup: false, restore: false, changes: false, cancel: false });
  await page.getByRole("link", { name: "store" }).click();
  await see(page, "only those who may create Restores here can see them");
  await button(page, /^Backup nightly-2/).click();
  await see(page, "Your token may not create Restores in shop.");
  await button(page, "Run a drill").waitFor();
  expect(await button(page, /Back up now|Undo the last restore|Restore the database|Bring back/).count()).toBe(0);
  await page.goto(`${api.url}/#/restores/shop/store-restore-1`);
  await see(page, "Part 930 of 1549");
  expect(await button(page, /^Cancel/).count()).toBe(0);

  api.answers.databases.length = 0;
  await page.goto(`${api.url}/#/`);
  await see(page, "No databases");
  api.faults.set("", { status: 401, message: "The token has expired." });
  await page.getByRole("link", { name: "Operations" }).click();
  await see(page, "Your session has ended.");

  api.faults.set("", { status: 503, message: "The API server did not answer." });
  await page.reload();
  await see(page, "Cannot load your session");
  await button(page, "Sign out").waitFor();
});

test("a time that is not understood disarms the restore, and the field, the plan and a refusal follow the zone", async () => {
  const { api, page } = await open("databases/shop/store", { timezoneId: "Asia/Kolkata" });
  const field = page.getByLabel("Exact time");
  for (const [text, why] of [
    ["2026-03-01 04:39:42 PM", "AM and PM are not read"],
    ["2026-03-01 04:39:75", "The clock has no 04:39:75"],
    ["2026-03-01 04:39:42 IST", 'The zone "IST" is not read'],
    ["2026-02-30 04:39:42", "The calendar has no 2026-02-30"],
  ]) {
    await field.fill("2026-03-01 04:39:42");
    await page.getByLabel("Type store to confirm").fill("store");
    await page.locator(".danger:enabled").waitFor();
    await field.fill(text);
    await see(page, why);
    expect(await button(page, "Restore the database").count()).toBe(0);
    expect(await field.inputValue()).toBe(text);
  }
  await expectAccessible(page);

  api.faults.set("/plan", {
    status: 422,
    message: 'The archive ends at 2026-03-01 04:00:00 UTC. Choose type "latest".',
  });
  await field.fill("2026-03-01 04:39:42");
  await see(page, "The archive ends at 2026-03-01 04:00:00 UTC.");
  await button(page, /^UTC$/).click();
  await see(page, "Go back to 2026-03-01 10:09:42 +05:30");
  await see(page, 'The archive ends at 2026-03-01 09:30:00 +05:30. Choose "Latest".');
  expect(await field.inputValue()).toBe("2026-03-01 10:09:42 +05:30");
});

test("tables are added and removed, a refusal names its control, and Back keeps the filters and the point", async () => {
  const { api, page } = await open("");
  await page.getByLabel("Search the databases").fill("sto");
  await page.getByRole("link", { name: "store" }).click();
  await page.getByRole("searchbox", { name: "Table" }).fill("orders");
  await page
    .getByRole("list", { name: "Changes" })
    .getByRole("button", { name: /^DROP TABLE shop.orders/ })
    .click();
  const tables = page.getByRole("region", { name: "Plan" }).getByLabel("Table", { exact: true });
  for (const name of ["shop.custmers", "shop.customers"]) {
    await button(page, "Add a table").click();
    await tables.last().fill(name);
  }
  await see(page, "The database had no table shop.custmers at that point.");
  await button(page, "Remove shop.custmers").click();
  await expectAccessible(page);
  api.faults.set("/restores", { status: 422, message: "Set spec.tables[1].as to a free name." });
  await button(page, "Bring back the tables").click();
  await see(page, 'Set "Under the name" in row 2 to a free name.');
  expect(api.writes[0]?.body).toMatchObject({ tables: [{ name: "shop.orders" }, { name: "shop.customers" }] });

  api.faults.clear();
  await button(page, "Bring back the tables").click();
  await see(page, "Step 2 of 5");
  await page.goBack();
  await see(page, "Go back to just before DROP TABLE shop.orders");
  expect(await page.getByRole("searchbox", { name: "Table" }).inputValue()).toBe("orders");
  await page.getByRole("link", { name: "Backups" }).click();
  await button(page, "See the plan for nightly-2").click();
  await see(page, "Go back to backup nightly-2");
  await page.evaluate("history.go(-2)");
  await see(page, "Go back to just before DROP TABLE shop.orders");
  await page.goBack();
  await see(page, /^1 database$/);
  await page.goto(`${api.url}/#/databases/billing/ledger`);
  await see(page, "No point is picked");
});

test("a long reason is shown whole, and a fleet that cannot be refreshed is no longer green", async () => {
  const { api, page } = await open("clusters");
  const reason = page.getByText("The end.");
  expect(await reason.evaluate((text) => text.scrollHeight <= text.clientHeight)).toBe(true);

  await page.clock.install();
  await page.goto(`${api.url}/#/databases/shop/store`);
  await page.locator(".page-title .badge", { hasText: "Protected" }).waitFor();
  api.faults.set("/store", { status: 503, message: "The API server did not answer." });
  await page.clock.fastForward(11_000);
  await page.locator(".page-title .badge", { hasText: "Unknown" }).waitFor();
  expect(await page.getByText("Up to date", { exact: true }).count()).toBe(0);
});
