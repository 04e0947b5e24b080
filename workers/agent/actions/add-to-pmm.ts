import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { request } from "node:https";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../../../shared/errors.ts";
import type { SecretRef } from "../../../shared/kube/secret-ref.ts";
import { runProgram } from "../../../shared/process/run-program.ts";
import type { AgentContext } from "../protocol/protocol.ts";

export interface PmmInput {
  /** The PMM server, as for `pmm-agent`: a host, with or without a port. */
  server: string;
  serverUser: string;
  serverPassword: SecretRef;
  /** The password of the database's account. */
  password: SecretRef;
  /** For `pmm-admin`, without the password and the service's name. */
  args: string[];
}

/** `pmm-admin` sends the passwords of these users as bearer tokens. */
const TOKEN_USERS = ["service_token", "api_key"];

/**
 * Runs `pmm-admin add mysql`, which takes a password only as an argument. It is given a placeholder, and a relay on
 * loopback puts the password into its request. So the flags and the API stay those of the image's own version.
 */
export async function addToPmm(input: PmmInput, context: AgentContext): Promise<void> {
  const placeholder = randomUUID();
  const password = JSON.stringify(await context.readSecret(input.password));
  const serverPassword = await context.readSecret(input.serverPassword);
  const authorization = TOKEN_USERS.includes(input.serverUser)
    ? `Bearer ${serverPassword}`
    : `Basic ${Buffer.from(`${input.serverUser}:${serverPassword}`).toString("base64")}`;

  const forward = async (asked: IncomingMessage, answer: ServerResponse): Promise<void> => {
    const body = (await text(asked)).replace(JSON.stringify(placeholder), () => password);
    const headers = { authorization, accept: "application/json", "content-type": "application/json" };
    // The certificate goes unchecked, as by the pod's pmm-agent, since a PMM server makes its own.
    const options = {
      method: asked.method,
      path: asked.url,
      headers,
      rejectUnauthorized: false,
      signal: context.signal,
    };
    const [reply] = (await once(request(`https://${input.server}`, options).end(body), "response")) as [
      IncomingMessage,
    ];
    answer.writeHead(reply.statusCode ?? 502, { "content-type": reply.headers["content-type"] ?? "text/plain" });
    await pipeline(reply, answer);
  };
  const relay = createServer((asked, answer) =>
    forward(asked, answer).catch((error) => {
      if (!answer.headersSent) answer.writeHead(502, { "content-type": "text/plain" });
      answer.end(`Cannot reach ${input.server}: ${messageOf(error)}`);
    }),
  );
  await once(relay.listen(0, "127.0.0.1"), "listening");
  try {
    const url = `http://127.0.0.1:${(relay.address() as AddressInfo).port}/`;
    const ours = [
      `--server-url=${url}`,
      `--password=${placeholder}`,
      `--service-name=${process.env.PMM_AGENT_SETUP_NODE_NAME}`,
    ];
    await runProgram("pmm-admin", [...input.args, ...ours], { signal: context.signal });
  } finally {
    relay.close();
  }
}
