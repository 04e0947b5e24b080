import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { poll } from "../../../infra/stack/poll.ts";
import { choosePorts } from "../../../infra/stack/ports.ts";
import type { ServerAccess } from "../../../infra/stack/server-state.ts";
import { command } from "../../cluster/support/command.ts";
import { programs } from "../../support/programs.ts";

/** A MinIO with the bucket `bench`, behind TLS, without which pgBackRest speaks to none. */
export async function startTlsMinio(folder: string, { accessKeyId, secretAccessKey }: ServerAccess["s3"]) {
  const { port } = await choosePorts(["port"] as const);
  mkdirSync(join(folder, "data/bench"), { recursive: true });
  const files = ["-keyout", join(folder, "private.key"), "-out", join(folder, "public.crt")];
  await command("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1", ...files]);
  const env = {
    MINIO_ROOT_USER: accessKeyId,
    MINIO_ROOT_PASSWORD: secretAccessKey,
    MINIO_BROWSER: "off",
    MINIO_UPDATE: "off",
    MINIO_CALLHOME_ENABLE: "off",
    HOME: folder,
  };
  const args = ["server", "--quiet", `--address=127.0.0.1:${port}`, `--certs-dir=${folder}`, join(folder, "data")];
  const server = spawn(join(programs.serversBin, "minio"), args, { env, stdio: "ignore" });
  const endpointUrl = `https://127.0.0.1:${port}`;
  await poll("MinIO to answer", () =>
    command("curl", ["-fsk", "--noproxy", "*", `${endpointUrl}/minio/health/cluster`]).then(() => true),
  );
  return { port, endpointUrl, stop: () => server.kill("SIGKILL") && once(server, "exit") };
}
