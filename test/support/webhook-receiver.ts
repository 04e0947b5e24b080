import { createHmac } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { expect } from "vitest";
import { secretKind } from "../../shared/resources/core.ts";
import type { Sandbox } from "./sandbox.ts";
import { until } from "./until.ts";

/** For `startWorld`: lets its workers send alerts to receivers on this machine. */
export const ALLOW_WEBHOOKS = { REFLOAT_WEBHOOK_HOSTS: "127.0.0.1" };

export type Receiver = Awaited<ReturnType<typeof startReceiver>>;

interface AlertData {
  alert: string;
  state: "firing" | "resolved";
  reason: string;
  message: string;
  object?: string;
}

/** A webhook on a loopback port. It turns away a request whose signature is wrong. */
export async function startReceiver() {
  const signingKey = "a signing key for tests";
  const requests: { path?: string; headers: IncomingHttpHeaders; body: string; status: number }[] = [];
  let answer = { status: 204, headers: {} };
  const server = createServer(async (request, response) => {
    const { headers, url: path } = request;
    const body = await text(request).catch(() => "");
    const signed = `${headers["webhook-id"]}.${headers["webhook-timestamp"]}.${body}`;
    const signature = `v1,${createHmac("sha256", signingKey).update(signed).digest("base64")}`;
    const status = headers["webhook-signature"] === signature ? answer.status : 401;
    requests.push({ path, headers, body, status });
    response.writeHead(status, answer.headers).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/hooks/hidden-path`;

  /** The data of the CloudEvents that it accepted, oldest first. */
  const alerts = () =>
    requests.filter(({ status }) => status < 300).map(({ body }) => JSON.parse(body).data as AlertData);

  return {
    url,
    signingKey,
    requests,
    alerts,
    answerWith(status: number, headers = {}) {
      answer = { status, headers };
    },
    /** Creates its Secret, and returns an entry for a policy's `spec.notifications`. */
    async webhook({ kube, id }: Pick<Sandbox, "kube" | "id">, name = "on-call") {
      await kube.create(secretKind, { metadata: id(name), stringData: { url, signingKey } });
      return { name, secretName: name };
    },
    /** Waits for an alert with these fields. */
    received(wanted: Partial<Record<keyof AlertData, unknown>>) {
      return until(() => expect(alerts()).toContainEqual(expect.objectContaining(wanted)));
    },
    stop() {
      server.close().closeAllConnections();
    },
  };
}
