import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { restoreRequestSchema, upgradeRequestSchema } from "../../../shared/fleet/requests.ts";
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
    ...{ namespace: "shop", database: "store", confirm: "store", backup: "nightly-3" },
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
  await page.getByLabel("To PostgreSQL version").fill("18");
  await expectAccessible(page);
  await button(page, "Start the rehearsal").click();
  await see(page, "1 thing blocks the upgrade");
  await see(page, "Expected downtime: about 1 min 15 s");
  expect(await button(page, /^Cancel/).count()).toBe(0);
  expect(upgradeRequestSchema.parse(api.writes[0]?.body)).toEqual({
    namespace: "data",
    database: "hippo",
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
  api.faults.set("/store-restore-1", { status: 404, message: "It does not exist." });
  await see(page, "The restore was cancelled");
});

test("missing rights, an empty fleet and an ended session are each explained", async () => {
  const { api, page } = await open("");
  Object.assign(api.rights, { backup: false, restore: false, changes: false });
  await page.getByRole("link", { name: "store" }).click();
  await see(page, "only those who may create Restores here can see them");
  await button(page, /^Backup nightly-2/).click();
  await see(page, "Your token may not create Restores in shop.");
  expect(await button(page, "Back up now").isDisabled()).toBe(true);

  api.answers.databases.length = 0;
  await page.goto(`${api.url}/#/`);
  await see(page, "No databases");
  api.faults.set("", { status: 401, message: "The token has expired." });
  await page.getByRole("link", { name: "Operations" }).click();
  await see(page, "Sign in to Refloat");
});
