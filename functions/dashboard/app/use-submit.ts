import { useRef, useState } from "preact/hooks";
import { messageOf } from "../../../shared/errors.ts";

export interface Submission {
  busy: boolean;
  error?: string;
  onSubmit(event: Event): void;
}

/** Sends a form once at a time. The same request again carries the same key, so a lost answer cannot start two. */
export function useSubmit<Body>(body: Body, send: (body: Body, idempotencyKey: string) => Promise<void>): Submission {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<string>();
  const keys = useRef(new Map<string, string>()).current;

  async function onSubmit(event: Event): Promise<void> {
    event.preventDefault();
    if (busy) return;
    const text = JSON.stringify(body);
    // randomUUID is missing on a page that is served over plain HTTP.
    const key = keys.get(text) ?? crypto.getRandomValues(new BigUint64Array(2)).join("-");
    keys.set(text, key);
    setBusy(true);
    setError(undefined);
    try {
      await send(body, key);
    } catch (thrown) {
      setError(messageOf(thrown));
    }
    setBusy(false);
  }
  return { busy, error, onSubmit };
}
