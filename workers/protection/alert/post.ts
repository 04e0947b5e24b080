import { codeOf, Refusal } from "../../../shared/errors.ts";
import { sendOnce } from "../../../shared/http/send-once.ts";
import type { Payload } from "./payload.ts";

const LIMIT_SECONDS = 10;

/**
 * Returns why the receiver did not accept the payload. It follows no redirect, which could lead to any host.
 * The cause is shown in status, so it quotes neither the URL's path nor the answer's body.
 */
export async function post(url: URL, { headers, body }: Payload): Promise<string | undefined> {
  const signal = AbortSignal.timeout(LIMIT_SECONDS * 1000);
  try {
    // `findDestination` has already checked the host against REFLOAT_WEBHOOK_HOSTS.
    const response = await sendOnce(url, { hosts: [] }, { method: "POST", headers, body, signal });
    response.destroy();
    const { statusCode = 0 } = response;
    if (statusCode >= 200 && statusCode < 300) return undefined;
    const mend =
      statusCode >= 300 && statusCode < 400 ? " Redirects are not followed: put the final URL in the Secret." : "";
    return `${url.host} answered with status ${statusCode}.${mend}`;
  } catch (error) {
    if (error instanceof Refusal) return error.message;
    if (signal.aborted) return `${url.host} did not answer within ${LIMIT_SECONDS} s.`;
    return `${url.host} cannot be reached: ${codeOf(error) ?? "the request failed"}.`;
  }
}
