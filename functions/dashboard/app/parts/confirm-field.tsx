import type { VNode } from "preact";
import { Field } from "./field.tsx";

/** Asks for a database's name before its data is replaced. */
export function ConfirmField({ name, ...field }: { name: string; value: string; onValue(value: string): void }): VNode {
  const label = (
    <>
      Type <strong>{name}</strong> to confirm
    </>
  );
  return <Field label={label} {...field} />;
}
