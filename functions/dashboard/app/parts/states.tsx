import type { ComponentChildren, VNode } from "preact";
import type { Resource } from "../use-resource.ts";
import { Icon } from "./icon.tsx";
import { Said } from "./said.tsx";

interface Titled {
  title?: string;
  children?: ComponentChildren;
}

const ICONS = { critical: "critical", warning: "warning", ok: "check", info: "info" } as const;

export function Notice({ tone, title, children }: Titled & { tone: keyof typeof ICONS }): VNode {
  return (
    <div class={`notice ${tone}`} role={tone === "critical" ? "alert" : "status"}>
      <Icon name={ICONS[tone]} />
      <div>
        {title && <strong>{title}</strong>}
        <div>{typeof children === "string" ? <Said>{children}</Said> : children}</div>
      </div>
    </div>
  );
}

export function Empty({ title, children }: Titled): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <div>{children}</div>
    </div>
  );
}

export function Busy({ children }: Pick<Titled, "children">): VNode {
  return (
    <div class="loading" role="status">
      <Icon name="busy" />
      {children}
    </div>
  );
}

interface LoadedProps<T> {
  resource: Resource<T>;
  /** Reads as the end of "Loading …". */
  what: string;
  children(data: T): ComponentChildren;
}

/** Shows the data, or why there is none. Data that could not be refreshed stays, and is marked as old. */
export function Loaded<T>({ resource: { data, error, reload }, what, children }: LoadedProps<T>): VNode {
  const fresh = data === undefined;
  return (
    <>
      {error && (
        <Notice tone={fresh ? "critical" : "warning"} title={fresh ? `Cannot load ${what}` : "This may be out of date"}>
          <Said>{error.message}</Said>{" "}
          <button type="button" class="link" onClick={reload}>
            Try again
          </button>
        </Notice>
      )}
      {fresh ? !error && <Busy>Loading {what}…</Busy> : children(data)}
    </>
  );
}
