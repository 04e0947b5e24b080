import type { ErrorView } from "../../../shared/api/views.ts";
import { attempt } from "./attempt.ts";

/** Raised on `window` when the server no longer accepts the session. */
export const SIGNED_OUT = "refloat-signed-out";

const TIME_LIMIT_MS = 60_000;

export class ApiError extends Error {
  /** 0 where no answer came. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }

  /** Asking again can help, without a change by anyone. */
  get isPassing(): boolean {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export interface RequestOptions {
  method?: "POST" | "DELETE";
  query?: Record<string, string | number | undefined>;
  body?: object;
  idempotencyKey?: string;
  signal?: AbortSignal;
}

/** The URL is relative, so the dashboard also works behind a proxy that adds a path. */
export async function request<T>(path: string[], options: RequestOptions = {}): Promise<T> {
  const { method, body, idempotencyKey, signal } = options;
  const url = new URL(`api/v1/${path.map(encodeURIComponent).join("/")}`, location.href);
  for (const [name, value] of Object.entries(options.query ?? {}))
    if (value !== undefined && value !== "") url.searchParams.set(name, String(value));
  const headers = new Headers({ accept: "application/json" });
  if (body) headers.set("content-type", "application/json");
  if (idempotencyKey) headers.set("idempotency-key", idempotencyKey);

  let response: Response;
  let text: string;
  try {
    const limit = AbortSignal.any([AbortSignal.timeout(TIME_LIMIT_MS), ...(signal ? [signal] : [])]);
    response = await fetch(url, { method, headers, body: body && JSON.stringify(body), signal: limit });
    text = await response.text();
  } catch {
    throw new ApiError(0, "Refloat did not answer. Check your connection, and that its functions pod is running.");
  }
  if (response.status === 401) dispatchEvent(new Event(SIGNED_OUT));
  const answer: unknown = attempt(() => JSON.parse(text));
  if (response.ok && (answer !== undefined || method)) return answer as T;
  const said = (answer as Partial<ErrorView> | undefined)?.error?.message;
  throw new ApiError(
    response.status,
    said ?? `The server answered with status ${response.status}, and not as Refloat does.`,
  );
}
