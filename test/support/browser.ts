import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { AxeBuilder } from "@axe-core/playwright";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { withLock } from "../../infra/bootstrap/lock.mjs";
import { cacheFolder } from "../../infra/programs/install.ts";
import { installDebianPackages } from "../cluster/support/host.ts";

const NAMES = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];
const MAC_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome";

/** The browser asks its makers for nothing, and can look up no name at all. */
const OFFLINE = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--disable-quic",
  "--no-first-run",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

export const PHONE = { viewport: { width: 390, height: 844 }, isMobile: true, hasTouch: true };

export async function launchBrowser() {
  return chromium.launch({ executablePath: await provideChromium(), args: [...OFFLINE, "--disable-gpu"] });
}

/** A page for one test, which fails if the page throws, breaks its content policy or asks another origin. */
export async function openPage(browser: Browser, url: string, options: BrowserContextOptions = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  const faults: string[] = [];
  context.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(`It asked for ${request.url()}`);
  });
  page.on("pageerror", (error) => faults.push(`${error.stack}`));
  page.on("console", (message) => {
    if (/Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
  });
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") console.error(`${page.url()}\n${await page.locator("body").innerText()}`);
    await context.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return page;
}

/** axe finds nothing serious in either theme, and nothing sticks out past the window's side. */
export async function expectAccessible(page: Page) {
  await page.locator(".loading").first().waitFor({ state: "detached" });
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    // The page has no frames, which is all that the slower mode is for.
    const { violations, passes } = await new AxeBuilder({ page }).setLegacyMode().analyze();
    const serious = violations
      .filter(({ impact }) => impact === "serious" || impact === "critical")
      .flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`));
    expect(serious, `${page.url()} in the ${colorScheme} theme`).toEqual([]);
    expect(passes.map(({ id }) => id)).toContain("color-contrast");
  }
  const width = await page.evaluate("document.documentElement.scrollWidth");
  expect(width, `The width of ${page.url()}`).toBeLessThanOrEqual(page.viewportSize()?.width ?? 0);
}

/** conda-forge has no Chromium, so only root on Debian can have it installed. */
async function provideChromium() {
  const given = process.env.REFLOAT_TEST_CHROMIUM;
  if (given) return given;
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const candidates = [...NAMES.flatMap((name) => folders.map((folder) => join(folder, name))), MAC_CHROME];
  return withLock(join(cacheFolder(), "chromium"), async () => {
    if (!candidates.some(existsSync) && process.getuid?.() === 0 && existsSync("/etc/debian_version"))
      await installDebianPackages(console.error, ["chromium", "fonts-liberation"]);
    const found = candidates.find(existsSync);
    if (found) return found;
    throw new Error(
      "The dashboard's tests need Chromium or Chrome, and PATH has neither. Install one (on Debian: " +
        '"sudo apt-get install chromium"), or set REFLOAT_TEST_CHROMIUM to the path of its program.',
    );
  });
}
