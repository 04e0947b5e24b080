import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { type Mariadb, ROOT_PASSWORD, startMariadb } from "./mariadb.ts";
import type { Place } from "./places.ts";
import { programEnv } from "./programs.ts";

/** As many connections as the agent uses. The server checks each chunk, so rclone is spared its hash of the whole. */
const UPLOAD_FLAGS = {
  s3: ["--s3-no-check-bucket", "--s3-chunk-size=8M", "--s3-upload-concurrency=16"],
  azure: ["--azureblob-no-check-container", "--azureblob-chunk-size=8M", "--azureblob-upload-concurrency=16"],
};
const RCLONE = ["rclone", "--config=", "--quiet"];

/** Bash joins the programs, since Node would join them with sockets, which are slower than pipes. */
async function pipeline(env: Record<string, string>, ...stages: string[][]) {
  let count = 0;
  const script = stages.map((stage) => stage.map(() => `"\${${++count}}"`).join(" ")).join(" | ");
  const child: ChildProcess = spawn("bash", ["-o", "pipefail", "-c", script, "bash", ...stages.flat()], {
    env: { ...programEnv, ...env },
    stdio: ["ignore", "ignore", "pipe"],
  });
  let log = "";
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    log = (log + text).slice(-4000);
  });
  const [status] = await once(child, "close");
  if (status !== 0) throw new Error(`${stages.map(([program]) => program).join(" | ")} failed:\n${log}`);
}

export function pipelineBackup({ address, dataDir }: Mariadb, place: Place, key: string) {
  const login = ["--no-defaults", "--user=root", `--host=${address.host}`, `--port=${address.port}`];
  return pipeline(
    { ...place.rcloneEnv, MYSQL_PWD: ROOT_PASSWORD },
    ["mariadb-backup", ...login, "--backup", "--stream=xbstream", "--parallel=2", `--datadir=${dataDir}`],
    ["zstd", "-1", "-T0"],
    [...RCLONE, "rcat", "--ignore-checksum", ...UPLOAD_FLAGS[place.type], `${place.remote}/${key}`],
  );
}

export async function pipelineRestore(place: Place, key: string, dataDir: string) {
  await mkdir(dataDir);
  await pipeline(
    place.rcloneEnv,
    [...RCLONE, "cat", "--buffer-size=64M", `${place.remote}/${key}`],
    ["zstd", "-d"],
    ["mbstream", "-x", "--parallel=2", "-C", dataDir],
  );
  await pipeline({}, ["mariadb-backup", "--prepare", `--target-dir=${dataDir}`]);
  return startMariadb(dataDir);
}
