import type { Browser } from "playwright-core";
import { afterAll, beforeAll, expect } from "vitest";
import { POSTGRES } from "../faults/engines/postgres.ts";
import { expectAccessible, launchBrowser, openPage } from "../support/browser.ts";
import { type ProtectedPostgres, protectedPostgres } from "../support/protected-postgres.ts";
import { download, followFormatDoc, scratchFolder } from "../support/stock-postgres.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;
let browser: Browser;
let db: ProtectedPostgres;

beforeAll(async () => {
  [world, browser] = await Promise.all([startWorld(), launchBrowser()]);
  db = await protectedPostgres(world, "store");
});

afterAll(() => Promise.all([browser?.close(), world?.stop()]));

const ORDERS = "SELECT * FROM orders ORDER BY id";
const add = (count: number) =>
  db.sql(`INSERT INTO orders (token) SELECT md5(random()::text) FROM generate_series(1, ${count})`);
const step = story("a table of PostgreSQL is rescued in the browser");

step("a dropped table is found on the timeline, and comes back while later writes stay", async () => {
  await db.sql("CREATE TABLE orders (id serial PRIMARY KEY, token text); CREATE TABLE visits (n int)");
  await add(20);
  const page = await openPage(browser, world.url);
  const button = (name: string) => page.getByRole("button", { name });
  const link = page.getByRole("link", { name: "store", exact: true }).first();
  const outcome = async () => {
    await page.locator(".page-title .badge", { hasText: /Succeeded|Failed/ }).waitFor({ timeout: 240_000 });
    return page.locator("main > .notice").innerText();
  };
  await page.getByLabel("Token").fill(world.token);
  await button("Sign in").click();
  await link.click();
  await button("Back up now").click();
  await button("Start the backup").click();
  expect(await outcome()).toContain("Backup succeeded");
  await db.restorable();

  await add(15);
  const orders = await db.sql(ORDERS);
  await db.sql("DROP TABLE orders");
  await db.sql("INSERT INTO visits VALUES (1)");
  await link.click();
  await page
    .locator(".plot")
    .getByRole("button", { name: /^DROP TABLE postgres.public.orders,/ })
    .click();
  await page.getByLabel("Use the old name").check();
  await expectAccessible(page);
  await button("Bring back the table").click();

  expect(await outcome()).toContain("(35 rows)");
  expect(await db.sql(ORDERS)).toEqual(orders);
  expect(await db.sql("TABLE visits")).toEqual([[1]]);
});

step("what the bucket now holds opens with stock tools", async () => {
  await add(5);
  await db.archived();
  const data = followFormatDoc(await download(world.stores.s3, scratchFolder()));

  expect((await POSTGRES.readFolder(data, ORDERS)).rows).toEqual(await db.sql(ORDERS));
});
