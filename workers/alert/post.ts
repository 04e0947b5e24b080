import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { codeOf } from "../../shared/errors.ts";
import type { Payload } from "./payload.ts";

const LIMIT_SECONDS = 10;

/**
 * Returns why the receiver did not accept the payload. It follows no redirect, which could lead to any host.
 * The cause is shown in status, so it quotes neither the URL's path nor the answer's body.
 */
export async function post(url: URL, { headers, body }: Payload): Promise<string | undefined> {
  const signal = AbortSignal.timeout(LIMIT_SECONDS * 1000);
  const options = { method: "POST", headers: { ...headers, "user-agent": "refloat" }, agent: false, signal };
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      (url.protocol === "https:" ? httpsRequest : httpRequest)(url, options, resolve).on("error", reject).end(body);
    });
    response.destroy();
    const { statusCode = 0 } = response;
    if (statusCode >= 200 && statusCode < 300) return undefined;
    const mend =
      statusCode >= 300 && statusCode < 400 ? " Redirects are not followed: put the final URL in the Secret." : "";
    return `${url.host} answered with status ${statusCode}.${mend}`;
  } catch (error) {
    if (signal.aborted) return `${url.host} did not answer within ${LIMIT_SECONDS} s.`;
    return `${url.host} cannot be reached: ${codeOf(error) ?? "the request failed"}.`;
  }
}
