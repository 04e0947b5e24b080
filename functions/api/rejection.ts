import type { Logger } from "pino";
import type { ErrorView } from "../../shared/api/views.ts";
import { messageOf, Refusal } from "../../shared/errors.ts";
import { KubeError } from "../../shared/kube/kube-client.ts";

/** A Refusal of one HTTP request, with the status that says which sort. */
export class Rejection extends Refusal {
  readonly status: number;

  constructor(status: number, reason: string, message: string) {
    super(reason, message);
    this.status = status;
  }
}

export function errorResponse(error: unknown, log: Logger): Response {
  const { status, reason, message } = rejectionOf(error);
  if (status >= 500) log.warn(`Cannot answer a request: ${message}`);
  const headers = new Headers();
  if (status === 401) headers.set("www-authenticate", 'Bearer realm="refloat"');
  if (status === 429 || status === 503) headers.set("retry-after", "1");
  return Response.json({ error: { reason, message } } satisfies ErrorView, { status, headers });
}

function rejectionOf(error: unknown): Rejection {
  if (error instanceof Rejection) return error;
  if (error instanceof Refusal) return new Rejection(422, error.reason, error.message);
  if (error instanceof KubeError && (error.status === 400 || error.status === 422))
    return new Rejection(422, "Invalid", error.message);
  // Whatever else the API server refuses is refused to Refloat, not to the caller.
  return new Rejection(503, "Unavailable", messageOf(error));
}
