import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import type { Submission } from "../use-submit.ts";
import { Notice } from "./states.tsx";

interface Props {
  title: string;
  /** The words on the button that sends the form. */
  action: string;
  danger?: boolean;
  disabled?: boolean;
  submission: Submission;
  onClose(): void;
  children: ComponentChildren;
}

/** The browser's own modal, which holds the focus, closes on Escape and hands the focus back. */
export function Dialog({ title, action, danger, disabled, submission, onClose, children }: Props): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <form class="stack" onSubmit={submission.onSubmit}>
        <h2 id={id}>{title}</h2>
        {children}
        {submission.error && <Notice tone="critical">{submission.error}</Notice>}
        <div class="row end">
          <button type="button" class="button" onClick={() => dialog.current?.close()}>
            Close
          </button>
          <button
            type="submit"
            class={`button ${danger ? "danger" : "primary"}`}
            disabled={disabled}
            aria-busy={submission.busy}
          >
            {action}
          </button>
        </div>
      </form>
    </dialog>
  );
}
