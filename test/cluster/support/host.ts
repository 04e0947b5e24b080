import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { messageOf } from "../../../shared/errors.ts";
import { command } from "./command.ts";
import { ownCgroups } from "./node/cgroups.ts";

const DEBIAN_PACKAGES = [
  "buildah",
  "busybox-static",
  "conntrack",
  "containerd",
  "containernetworking-plugins",
  "iproute2",
  "iptables",
  "mmdebstrap",
  "runc",
  "tini",
];

const SERVICE_POLICY = "/usr/sbin/policy-rc.d";

/** Throws, with the reason, unless this machine can run a node. Changes nothing. */
export async function checkHost(): Promise<void> {
  if (process.platform !== "linux" || process.getuid?.() !== 0) throw new Error("It needs root on Linux.");
  if (!existsSync("/etc/debian_version")) throw new Error("It needs Debian, whose packages it installs.");
  if (!(await ownCgroups()).some(({ controllers }) => controllers === "memory")) {
    throw new Error("It needs the cgroup v1 controllers, and this machine has not mounted them.");
  }
  try {
    await command("unshare", ["--net", "--mount", "--pid", "--fork", "--cgroup", "--mount-proc", "true"]);
  } catch (error) {
    throw new Error(`It needs to create namespaces: ${messageOf(error)}`);
  }
}

export async function installDebianPackages(
  report: (message: string) => void,
  packages = DEBIAN_PACKAGES,
): Promise<void> {
  const selections = await command("dpkg", ["--get-selections"]);
  const missing = packages.filter((name) => !new RegExp(`^${name}\\s+(install|hold)$`, "m").test(selections));
  if (missing.length === 0) return;

  report(`Installing from Debian: ${missing.join(", ")}`);
  const env = { DEBIAN_FRONTEND: "noninteractive" };
  // A source of somebody else's that is out of reach must not stop us; the install says if Debian's is.
  await command("apt-get", ["update"], { env }).catch((error) => report(messageOf(error)));
  const hasPolicy = existsSync(SERVICE_POLICY);
  // Status 101 keeps containerd's package from starting it on the host.
  if (!hasPolicy) await writeFile(SERVICE_POLICY, "#!/bin/sh\nexit 101\n", { mode: 0o755 });
  try {
    await command("apt-get", ["install", "--yes", "--no-install-recommends", ...missing], { env });
  } finally {
    if (!hasPolicy) await rm(SERVICE_POLICY);
  }
}
