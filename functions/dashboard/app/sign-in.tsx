import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { signIn } from "./api.ts";
import { Field } from "./parts/field.tsx";
import { Notice } from "./parts/states.tsx";
import { forgetKept } from "./use-kept.ts";
import { useSubmit } from "./use-submit.ts";

export function SignIn({ expired, onDone }: { expired: boolean; onDone(): void }): VNode {
  const [token, setToken] = useState("");
  const { busy, error, onSubmit } = useSubmit(token.trim(), (text) => signIn(text).then(forgetKept).then(onDone));
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => {
    document.title = "Sign in · Refloat";
    form.current?.querySelector("input")?.focus();
  }, []);
  return (
    <form class="card sign-in stack" ref={form} onSubmit={onSubmit}>
      <img src="assets/icon.svg" alt="" width="48" height="48" />
      <h1 tabIndex={-1}>Sign in to Refloat</h1>
      {expired && <Notice tone="warning">Your session has ended. Sign in again to go on.</Notice>}
      <Field label="Token" type="password" required value={token} onValue={setToken} />
      {error && <Notice tone="critical">{error}</Notice>}
      <button type="submit" class="button primary" disabled={token !== "" && !token.trim()} aria-busy={busy}>
        Sign in
      </button>
      <p class="muted">
        Paste a Kubernetes token, and you may do here what its RBAC allows: <code>kubectl create token NAME</code>. On
        the local stack, use <code>echo $REFLOAT_TOKEN</code>.
      </p>
    </form>
  );
}
