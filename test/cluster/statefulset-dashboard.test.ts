import { expect, onTestFinished, test } from "vitest";
import { connectContext } from "../../shared/kube/connect.ts";
import { launchBrowser, openPage } from "../support/browser.ts";
import { kubeconfigOf } from "./support/node/layout.ts";
import { startSet } from "./support/protected-set.ts";
import { node } from "./support/test-node.ts";

test("in the browser, a StatefulSet is backed up, and goes back to just before a dropped table", async () => {
  const set = await startSet({ server: "mariadb", layout: "official", logging: true });
  const { world, ledger } = set;
  expect(await set.protect()).toMatchObject({ code: 0 });
  await world.kubectl("create", "serviceaccount", "on-call");
  await world.kubectl(
    "create",
    "rolebinding",
    "on-call",
    "--clusterrole=cluster-admin",
    `--serviceaccount=${world.namespace}:on-call`,
  );
  const token = (await world.kubectl("create", "token", "on-call")).trim();
  const [browser, [functions]] = [await launchBrowser(), await world.controlPods("functions")];
  onTestFinished(() => browser.close());

  await connectContext(kubeconfigOf(node.dir)).kube.withPortForward(
    functions.metadata,
    8080,
    async ({ host, port }) => {
      const page = await openPage(browser, `http://${host}:${port}`);
      const press = (name: string) => page.getByRole("button", { name }).click();
      const openDatabase = () => page.getByRole("link", { name: "db", exact: true }).first().click();
      async function outcome() {
        await page.locator(".page-title .badge", { hasText: /Succeeded|Failed/ }).waitFor({ timeout: 400_000 });
        return page.locator("main > .notice").innerText();
      }
      await page.getByLabel("Token").fill(token);
      await press("Sign in");
      await page.getByRole("row", { name: /db.*Protected/ }).waitFor();
      await openDatabase();
      await press("Back up now");
      await press("Start the backup");
      expect(await outcome()).toMatch(/Backup succeeded\s+Stored in s3:/);

      await ledger.add();
      const drop = await ledger.markStatement("DROP TABLE shop.orders");
      await ledger.add();
      await set.archived();
      await openDatabase();
      await page
        .locator(".plot")
        .getByRole("button", { name: /^DROP TABLE shop.orders,/ })
        .click();
      await page.getByLabel("Restore the whole database").check();
      await page.getByLabel("Type db to confirm").fill("db");
      await press("Restore the database");
      expect(await outcome()).toMatch(/Restore succeeded.*just before transaction/s);
      await ledger.expectRewoundTo(drop.entries);
      expect(await ledger.sql("SELECT item FROM shop.orders ORDER BY id")).toEqual([["tea"], ["jam"]]);
    },
  );
});
