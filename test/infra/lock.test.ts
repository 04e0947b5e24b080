import { mkdtempSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";

// Counts to ten, slowly enough that an overlap would lose a count. With an argument, it dies holding the lock.
const CONTENDER = `
  import { readFileSync, writeFileSync } from "node:fs";
  import { setTimeout as sleep } from "node:timers/promises";
  import { withLock } from "${new URL("../../infra/bootstrap/lock.mjs", import.meta.url)}";
  for (let turn = 1; turn <= 10; turn++) {
    await withLock("lock", async () => {
      const count = Number(readFileSync("count", "utf8"));
      await sleep(3);
      writeFileSync("count", String(count + 1));
      if (process.argv[1]) process.kill(process.pid, "SIGKILL");
    });
  }`;

test("one process at a time holds a lock, and a killed holder's lock is taken over", async () => {
  const cwd = mkdtempSync(join(tmpdir(), "refloat-lock-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  writeFileSync(join(cwd, "count"), "0");

  const contend = (...args: string[]) =>
    execa(process.execPath, ["--input-type=module", "-e", CONTENDER, ...args], { cwd });
  await expect(contend("die")).rejects.toMatchObject({ signal: "SIGKILL" });
  // As it is once its holder has not touched it for long enough.
  utimesSync(join(cwd, "lock.held"), 0, 0);
  await contend();
  await Promise.all(Array.from({ length: 5 }, () => contend()));

  expect(readFileSync(join(cwd, "count"), "utf8")).toBe("61");
});
