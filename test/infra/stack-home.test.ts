import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { claimHome } from "../../infra/stack/claim-home.ts";
import { createHome, homeAt } from "../../infra/stack/home.ts";
import { stopHome } from "../../infra/stack/leftovers.ts";

function newHome() {
  const home = homeAt(mkdtempSync(join(tmpdir(), "refloat-home-")));
  createHome(home);
  onTestFinished(() => rmSync(home.root, { recursive: true }));
  return home;
}

/** A process, and its name as a home stores it. Spelled out, since a stack may outlive the release that started it. */
function sleeper() {
  const child = execa("sleep", ["600"], { reject: false });
  onTestFinished(() => void child.kill());
  const boot = readFileSync("/proc/sys/kernel/random/boot_id", "utf8").slice(0, 8);
  const tick = readFileSync(`/proc/${child.pid}/stat`, "utf8").split(" ")[21];
  return { child, identity: `${child.pid}@${boot}-${tick}` };
}

test("a home whose stack still runs cannot be claimed, and stopping it ends the stack and its servers", async () => {
  const home = newHome();
  const [stack, server] = [sleeper(), sleeper()];
  mkdirSync(join(home.root, "stack/lock"));
  symlinkSync(stack.identity, join(home.root, "stack/lock/7"));
  writeFileSync(join(home.root, "stack/pids/etcd"), server.identity);
  expect(await claimHome(home)).toMatchObject({ owner: { pid: stack.child.pid } });

  await stopHome(home);

  expect(await Promise.all([stack.child, server.child])).toMatchObject([{ signal: "SIGTERM" }, { signal: "SIGTERM" }]);
  expect(await claimHome(home)).toHaveProperty("release");
});

test("a process that only has a stopped stack's pid is left alone", async () => {
  const home = newHome();
  const { child, identity } = sleeper();
  mkdirSync(join(home.root, "stack/lock"));
  symlinkSync("free", join(home.root, "stack/lock/2"));
  symlinkSync(`${identity}0`, join(home.root, "stack/lock/1"));
  writeFileSync(join(home.root, "stack/pids/etcd"), `${identity}0`);

  await stopHome(home);

  expect([child.exitCode, child.signalCode]).toEqual([null, null]);
});
