import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { connect as connectPlain, type Socket } from "node:net";
import { connect } from "node:tls";
import { expect, onTestFinished } from "vitest";
import { newTunnelKeys } from "../../shared/crypto/tunnel-keys.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import { type Preview, previewKind } from "../../shared/resources/operations/preview.ts";
import type { shellIn } from "./shell.ts";

export const PATIENTLY = { timeout: 240_000, interval: 200 };

export type OpenPreview = Awaited<ReturnType<typeof openPreview>>;

/** `refloat sql` on a copy, with its input held open. `line` is all that follows `sql`. */
export async function openPreview(
  { kube, namespace }: { kube: KubeClient; namespace: string },
  shell: ReturnType<typeof shellIn>,
  line: string,
) {
  const child = shell.start(`refloat sql ${line}`);
  onTestFinished(() => void child.stdin.destroy());
  const printed = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const)
    child[stream].setEncoding("utf8").on("data", (chunk) => {
      printed[stream] += chunk;
    });
  child.stdin.on("error", () => {});
  const closed = once(child, "close");
  const until = async (stream: keyof typeof printed, words: string) => {
    await expect.poll(() => printed[stream].includes(words) || child.exitCode !== null, PATIENTLY).toBe(true);
    expect(printed[stream], printed.stderr).toContain(words);
  };
  await until("stderr", "It goes when the client ends");
  const name = /preview\.refloat\.dev\/(\S+) created/.exec(printed.stderr)?.[1] ?? "";
  const read = () => kube.get(previewKind, { namespace, name });
  return {
    child,
    read,
    object: (await read()) as Preview,

    /** The rows that the client prints for these statements. */
    async ask(sql: string) {
      printed.stdout = "";
      child.stdin.write(`${sql};\nSELECT 'the end';\n`);
      await until("stdout", "the end\n");
      return printed.stdout.replace("the end\n", "");
    },

    /** Ends the client's input, after these last statements. */
    async end(sql = "") {
      child.stdin.end(sql);
      const [code] = await closed;
      return { code, stderr: printed.stderr };
    },
  };
}

/** The path of the socket that the command offers its client, from that client's arguments. */
export async function clientSocket({ child }: OpenPreview) {
  const [pid] = (await readFile(`/proc/${child.pid}/task/${child.pid}/children`, "utf8")).split(" ");
  const [folder = ""] = /\/tmp\/refloat-sql-\w+/.exec(await readFile(`/proc/${pid}/cmdline`, "utf8")) ?? [];
  return { folder, socket: `${folder}/.s.PGSQL.5432` };
}

/** Nobody but the caller gets a byte from the server, which would answer this request for TLS whatever its engine. */
export async function expectStrangersRefused(address: { host: string; port: number }) {
  const hello = Buffer.from("0000000804d2162f", "hex");
  const answerOn = async (socket: Socket) => {
    const chunks: Buffer[] = [];
    socket.on("error", () => {}).on("data", (chunk) => chunks.push(chunk) && socket.destroy());
    socket.write(hello);
    await new Promise((resolve) => socket.on("close", resolve));
    return Buffer.concat(chunks);
  };
  for (const keys of [{}, await newTunnelKeys()]) {
    let reached = false;
    const socket = connect({ ...address, ...keys, rejectUnauthorized: false }, () => {
      reached = true;
    });
    expect(await answerOn(socket)).toHaveLength(0);
    expect(reached).toBe(true);
  }
  const TLS_ALERT = 21;
  expect([undefined, TLS_ALERT]).toContain((await answerOn(connectPlain(address)))[0]);
}
