import { expect, onTestFinished, test } from "vitest";
import { expectAccessible, launchBrowser, openPage } from "../../../../support/browser.ts";
import { startWorld } from "../../../../support/world.ts";
import { startOnlineScene } from "./online-scene.ts";

const LONG = { timeout: 240_000 };

test("in the browser, an online upgrade is started, cancelled, started again and approved", async () => {
  const [world, browser] = await Promise.all([startWorld(), launchBrowser()]);
  onTestFinished(async () => void (await Promise.all([browser.close(), world.stop()])));
  const scene = await startOnlineScene(world, "hippo");
  const writer = await scene.startBookkeeper();
  const page = await openPage(browser, world.url);
  const press = (name: string) => page.getByRole("button", { name, exact: true }).last().click(LONG);
  const see = (text: string | RegExp) => page.getByText(text).first().waitFor(LONG);
  await page.getByLabel("Token").fill(world.token);
  await press("Sign in");

  async function startHeld() {
    await page.getByRole("link", { name: "hippo", exact: true }).first().click();
    await press("Upgrade");
    await page.getByLabel("To PostgreSQL version").fill("18");
    await page.getByLabel("Online, with a hold").check();
    await page.getByLabel("to confirm").fill("hippo");
    await expectAccessible(page);
    await press("Start the upgrade");
    await see(/Equal: [\d,]+ rows in 5 tables/);
    await see(/\d.*B of WAL/);
  }

  await startHeld();
  await press("Cancel the upgrade");
  await press("Cancel the upgrade");
  await see("The upgrade was cancelled");
  await scene.expectNoTrace();

  await startHeld();
  await press("Approve the swap");
  await page.getByLabel("to confirm").fill("hippo");
  await expectAccessible(page);
  await press("Swap it in");
  await see("Upgrade succeeded");
  expect(await writer.finish()).toEqual([14, 18]);
  await scene.expectNoTrace();
});
