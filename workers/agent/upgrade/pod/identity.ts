import { chown, mkdir, stat, writeFile } from "node:fs/promises";
import { readIfPresent } from "../../../../shared/storage/files.ts";
import { firstThatExists } from "../../files/durable-files.ts";
import { AGENT_ENV } from "../../protocol/protocol.ts";

const NSS_WRAPPERS = [
  "/usr/lib64/libnss_wrapper.so",
  "/usr/lib/libnss_wrapper.so",
  "/usr/lib/x86_64-linux-gnu/libnss_wrapper.so",
  "/usr/lib/aarch64-linux-gnu/libnss_wrapper.so",
  "/opt/bitnami/common/lib/libnss_wrapper.so",
];

/** PostgreSQL's programs refuse to run as root, as another user than their data's, and as a user without a name. */
export async function becomeOwnerOf(folder: string): Promise<void> {
  if (process.getuid?.() === 0) {
    const { uid, gid } = await stat(folder);
    process.setgid?.(gid);
    process.setuid?.(uid);
  }
  process.env.HOME = "/tmp";
  process.chdir("/tmp");

  const [uid, gid] = [process.getuid?.(), process.getgid?.()];
  const users = (await readIfPresent("/etc/passwd")) ?? "";
  if (users.split("\n").some((line) => line.split(":")[2] === String(uid))) return;
  const library = await firstThatExists(NSS_WRAPPERS);
  if (!library) return;
  await writeFile("/tmp/passwd", `postgres:x:${uid}:${gid}::/tmp:/bin/sh\n`);
  await writeFile("/tmp/group", `postgres:x:${gid}:\n`);
  Object.assign(process.env, {
    LD_PRELOAD: library,
    NSS_WRAPPER_PASSWD: "/tmp/passwd",
    NSS_WRAPPER_GROUP: "/tmp/group",
  });
}

/** The official image's user. Its entrypoint starts as root, and gives the data folder to that user. */
const USUAL_OWNER = 999;

/** For a task that is still root, since it has no data folder to take its user from. */
export async function leaveRoot(): Promise<void> {
  if (process.getuid?.() === 0) {
    const own = process.env[AGENT_ENV.asOwner] ? (["dataDir", "workDir"] as const) : [];
    for (const name of [...own, "scratchDir"] as const) {
      const folder = process.env[AGENT_ENV[name]];
      if (!folder) continue;
      await mkdir(folder, { recursive: true });
      await chown(folder, USUAL_OWNER, USUAL_OWNER);
    }
    process.setgid?.(USUAL_OWNER);
    process.setuid?.(USUAL_OWNER);
  }
  await becomeOwnerOf("/tmp");
}
