import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { namedDatabase } from "../../shared/database/kinds.ts";
import { listBackups } from "../../shared/database/operations/backups.ts";
import { isSafetyBackup } from "../../shared/database/operations/safety-backups.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { MARKUP } from "../functions/dashboard/canned-answers.ts";
import { expectAccessible, launchBrowser, openPage } from "../support/browser.ts";
import { rows } from "../support/ledger.ts";
import { archivingTo, operationsOn } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

const LONG = { timeout: 240_000 };

let world: World;
let browser: Browser;
const sql = async (text: string) => rows(await world.mysql("store"), text);
const everyRow = (table: string) => sql(`SELECT * FROM shop.${table} ORDER BY id`);
const add = (table: string, count: number) =>
  sql(`INSERT INTO shop.${table} (token) SELECT UUID() FROM information_schema.collations LIMIT ${count}`);

const button = (page: Page, name: string | RegExp) => page.getByRole("button", { name });
const link = (page: Page, name: string) => page.getByRole("link", { name, exact: true }).first();
const see = (page: Page, text: string | RegExp) => page.getByText(text).first().waitFor();

beforeAll(async () => {
  [world, browser] = await Promise.all([startWorld(), launchBrowser()]);
  await world.createMysql("store", archivingTo("s3"));
  await world.create(backupPolicyKind, "store", {
    targetRef: { kind: "PerconaXtraDBCluster", name: "store" },
    schedules: [{ name: "daily", schedule: `0 ${(new Date().getUTCHours() + 12) % 24} * * *`, storageName: "s3" }],
    retention: { window: "7d" },
  });
  await sql(`CREATE DATABASE shop; CREATE TABLE shop.orders (id SERIAL PRIMARY KEY, token CHAR(36));
    CREATE TABLE shop.invoices LIKE shop.orders; CREATE TABLE shop.visits LIKE shop.orders`);
  await add("orders", 20);
  await add("invoices", 20);
});

afterAll(() => Promise.all([browser?.close(), world?.stop()]));

async function signIn(page: Page, database = "store") {
  await page.getByLabel("Token").fill(world.token);
  await button(page, "Sign in").click();
  await link(page, database).click();
  return page;
}

const openDatabase = async (name?: string) => signIn(await openPage(browser, world.url), name);

/** Waits on an operation's page until it has ended, and gives what the page then says. */
async function outcome(page: Page) {
  await page.locator(".page-title .badge", { hasText: /Succeeded|Failed/ }).waitFor(LONG);
  return page.locator("main > .notice").innerText();
}

const step = story("a user signs in, backs up and undoes accidents in the browser");

step("a wrong token is refused, and the right one leads to a first backup", async () => {
  const page = await openPage(browser, world.url);
  await page.getByLabel("Token").fill("not-the-token");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").waitFor();
  await expectAccessible(page);

  await signIn(page);
  await see(page, "There is nothing to restore yet");
  await button(page, "Back up now").click();
  await button(page, "Start the backup").click();
  expect(await outcome(page)).toMatch(/Backup succeeded\s+Stored in s3:/);

  await link(page, "Databases").click();
  await page.getByRole("row", { name: /store.*Protected.*Up to date.*Never.*Backup in 1\d h/ }).waitFor();
  await expectAccessible(page);
});

step("a dropped table is found on the timeline, and the whole database goes back to just before it", async () => {
  await add("invoices", 15);
  const invoices = await everyRow("invoices");
  const page = await openDatabase();
  await page.getByRole("slider").waitFor();
  await sql("DROP TABLE shop.invoices");
  await add("visits", 3);
  await operationsOn(world, "store").backUp("s3");

  await page
    .locator(".plot")
    .getByRole("button", { name: /^DROP TABLE shop.invoices,/ })
    .click();
  await see(page, /^Up to 1 transaction,/);
  await page.getByLabel("Restore the whole database").check();
  await see(page, /Left behind: \d transactions?,/);
  expect(await button(page, "Restore the database").isDisabled()).toBe(true);
  await page.getByLabel("Type store to confirm").fill("store");
  await button(page, "Restore the database").click();

  await page.locator('[aria-current="step"]', { hasText: "Download and replay" }).waitFor();
  await page.getByRole("progressbar").waitFor();
  await page.getByRole("log").first().waitFor();
  expect(await outcome(page)).toMatch(/Restore succeeded.*just before transaction/s);
  await page.locator(".steps .done", { hasText: "Swap the data" }).waitFor();
  await page.locator(".entries li", { hasText: "Succeeded" }).waitFor();
  await expectAccessible(page);

  expect(invoices).toHaveLength(35);
  expect(await everyRow("invoices")).toEqual(invoices);
  expect(await everyRow("visits")).toEqual([]);

  await link(page, "store").click();
  await link(page, "Backups").click();
  await see(page, "Abandoned timeline");
  expect(
    await page
      .getByRole("row", { name: /Abandoned/ })
      .locator(".name")
      .allInnerTexts(),
  ).toEqual(["store-backup-1"]);
});

step(
  "a bad update is found by a row's key, its rows are read, and it is undone but for a row that was changed again",
  async () => {
    const invoices = await everyRow("invoices");
    await sql("UPDATE shop.invoices SET token = '<b>oops</b>' WHERE id <= 8");
    await sql("UPDATE shop.invoices SET token = 'later' WHERE id = 2");
    const page = await openDatabase();
    await page.getByPlaceholder("Table, such as orders").fill("shop.invoices");
    await page.getByPlaceholder(/^One row's key/).fill("5");
    await page
      .getByRole("list", { name: "Changes" })
      .getByRole("button", { name: /UPDATE of 8 rows in shop.invoices/ })
      .click();
    const row = page.getByRole("table", { name: "Rows" }).getByRole("row", { name: /id=5/ });
    expect(await row.innerText()).toMatch(new RegExp(`token "${invoices[4][1]}"\\s+token "<b>oops</b>"`));

    await button(page, "Check for conflicts").click();
    await page.getByRole("row", { name: /id=2.*changed again.*later/ }).waitFor(LONG);
    await expectAccessible(page);
    await page.getByLabel("Leave those rows").check();
    await button(page, "Undo the change").click();
    expect(await outcome(page)).toMatch(/Undo succeeded.*7 rows set back.*In conflict, and left: 1 row/s);
    await page.getByRole("row", { name: /id=2.*changed again/ }).waitFor();
    expect(await everyRow("invoices")).toEqual(invoices.with(1, [invoices[1][0], "later"]));
  },
);

step("after a drill, another dropped table comes back alone across the fork, and later writes stay", async () => {
  await add("orders", 150);
  const page = await openDatabase();
  await button(page, "Run a drill").click();
  await button(page, "Start the drill").click();
  expect(await outcome(page)).toContain("Drill succeeded");

  const orders = await everyRow("orders");
  await sql("DROP TABLE shop.orders");
  await add("visits", 4);
  await link(page, "store").click();
  await page
    .locator(".plot")
    .getByRole("button", { name: /^DROP TABLE shop.orders,/ })
    .click();
  await see(page, "going by the last drill");
  await page.locator(".fork").waitFor();
  await page
    .getByRole("list", { name: "Changes" })
    .getByRole("button", { name: /shop.invoices.*undone/ })
    .waitFor();
  await page.getByLabel("Use the old name").check();
  await expectAccessible(page);
  const path = process.env.REFLOAT_SCREENSHOT;
  if (path) await page.screenshot({ path, fullPage: true });

  await button(page, "Bring back the table").click();
  expect(await outcome(page)).toContain("Brought back shop.orders as shop.orders (170 rows)");
  expect(await everyRow("orders")).toEqual(orders);
  expect(await everyRow("visits")).toHaveLength(4);

  // The restore worked in a database of its own, and dropping that is no accident.
  await sql("CREATE TABLE shop.later LIKE shop.orders");
  await link(page, "store").click();
  await page.locator(".changes li", { hasText: "shop.later" }).waitFor();
  expect(await page.locator(".changes li:has(.accident) strong").allInnerTexts()).toEqual(["DROP TABLE shop.orders"]);
});

step("a transaction is shown whole, a search lists no unrelated drop, and a renamed table comes back", async () => {
  await sql(`CREATE DATABASE scratch; CREATE TABLE scratch.junk (n INT); DROP DATABASE scratch;
    CREATE DATABASE old; CREATE TABLE old.orders (n INT); DROP DATABASE old;
    BEGIN; UPDATE shop.orders SET token = 'x'; DELETE FROM shop.invoices LIMIT 3; COMMIT;
    RENAME TABLE shop.invoices TO shop.bills`);
  const invoices = await everyRow("bills");
  const page = await openDatabase();
  const changes = page.getByRole("list", { name: "Changes" });
  await changes.getByRole("button", { name: /^RENAME TABLE shop.invoices, shop.bills/ }).waitFor();
  await changes.getByRole("button", { name: /^DROP DATABASE scratch/ }).waitFor();
  await page.getByRole("searchbox").fill("order");
  await see(page, 'Nothing found for "order"');
  await page.getByRole("searchbox").fill("orders");
  await changes.getByRole("button", { name: /^UPDATE of 170 rows in shop.orders, with 3 rows elsewhere/ }).click();
  expect(await changes.getByText(/^DROP DATABASE/).allInnerTexts()).toEqual(["DROP DATABASE old"]);
  await see(page, "DELETE of 3 rows in shop.invoices");
  const offered = () =>
    page
      .getByRole("region", { name: "Plan" })
      .getByLabel("Table", { exact: true })
      .evaluateAll((all) => all.map((one) => one.value));
  expect(await page.getByLabel("Undo only these rows").isChecked()).toBe(true);
  await page.getByLabel("Bring back only these tables").check();
  expect(await offered()).toEqual(["shop.orders", "shop.invoices"]);

  await page.getByRole("searchbox").fill("bills");
  await changes.getByRole("button", { name: /^RENAME TABLE/ }).click();
  await see(page, "going by the last drill");
  expect(await offered()).toEqual(["shop.invoices"]);
  // The plan of the point before may still have been shown.
  await expect
    .poll(() => page.locator("datalist option").evaluateAll((all) => all.map((one) => one.value)), LONG)
    .toEqual(["invoices", "later", "orders", "visits"].map((name) => `shop.${name}`));
  await button(page, "Bring back the table").click();
  expect(await outcome(page)).toContain("Restore succeeded");
  expect(await everyRow("invoices_restored")).toEqual(invoices);
});

step("markup in a table's name, in SQL and in an error stays text", async () => {
  const statement = `CREATE TABLE shop.\`${MARKUP}\` (id INT PRIMARY KEY) COMMENT '</pre><script>alert(2)</script>'`;
  await sql(statement);
  const page = await openDatabase();
  const injected = page.locator("#injected, body script");
  await page
    .getByRole("list", { name: "Changes" })
    .getByRole("button", { name: `CREATE TABLE shop.\`${MARKUP}\`` })
    .click();
  await see(page, statement);
  expect(await injected.count()).toBe(0);

  await page.getByLabel("Bring back only one table").check();
  await page.getByRole("region", { name: "Plan" }).getByLabel("Table", { exact: true }).fill("shop.orders");
  await page.getByLabel("Under the name").fill(`mysql.${MARKUP}`);
  await button(page, "Bring back the table").click();
  await page
    .getByRole("alert")
    .filter({ hasText: `"Under the name" is "mysql.${MARKUP}", but mysql is the server's own` })
    .waitFor();
  expect(await injected.count()).toBe(0);
});

step("the restore of the whole database is undone", async () => {
  const page = await openDatabase();
  await button(page, "Undo the last restore").click();
  await see(page, /Left behind: \d+ transactions,/);
  await page.getByLabel("Type store to confirm").fill("store");
  await expectAccessible(page);
  await button(page, "Bring the data back").click();
  expect(await outcome(page)).toContain("Restore succeeded");
  expect(await sql("SHOW TABLES IN shop")).toEqual([["orders"], ["visits"]]);
  expect([(await everyRow("orders")).length, (await everyRow("visits")).length]).toEqual([20, 3]);
});

step(
  "the other pages show the real objects, a waiting backup is cancelled, and signing out ends the session",
  async () => {
    const page = await openDatabase();
    const tabs = page.getByRole("navigation", { name: "Database", exact: true });
    for (const [tab, text] of [
      ["Backups", /store-backup-.*Succeeded/],
      ["Backups", /store-safety-.*Safety/i],
      ["Operations", /Backup of .*Stored in s3:/],
      ["Retention", /store-backup-.*Keep.*\d [KM]iB/],
    ] as const) {
      await tabs.getByRole("link", { name: tab }).click();
      await page.getByRole("row", { name: text }).first().waitFor();
      await expectAccessible(page);
    }

    await see(page, "It keeps every second of the last 7d.");

    await world.stopWorker();
    await button(page, "Back up now").click();
    await button(page, "Start the backup").click();
    await button(page, "Cancel the backup").click();
    await page.getByRole("dialog").getByRole("button", { name: "Cancel the backup" }).click();
    await see(page, "The backup was cancelled");
    expect(
      (await listBackups(world.kube, namedDatabase(world.id("store")))).filter((one) => !isSafetyBackup(one)),
    ).toHaveLength(2);
    await world.startWorker();

    await link(page, "Queues").click();
    await page.getByRole("link", { name: "restore" }).first().waitFor();
    await page.goBack();
    await button(page, "Sign out").click();
    await see(page, "Sign in to Refloat");
    expect((await page.request.get(`${world.url}/api/v1/databases`)).status()).toBe(401);
  },
);

test("a rehearsed upgrade names its blocker", async () => {
  await world.createPostgres("hippo");
  await world.create(backupPolicyKind, "hippo", {
    targetRef: { kind: "PostgresCluster", name: "hippo" },
    storage: world.storages.s3,
  });
  await (await world.postgres("hippo")).query("CREATE TABLE hooks (handler regproc)");
  const page = await openDatabase("hippo");
  await button(page, "Rehearse an upgrade").click();
  await page.getByLabel("To PostgreSQL version").fill("18");
  await button(page, "Start the rehearsal").click();
  await outcome(page);
  await page
    .locator(".entries li", { hasText: /Blocker.*hooks/ })
    .first()
    .waitFor();
});
