import type { VNode } from "preact";
import { useZone } from "../preferences.ts";
import { reword } from "../reword.ts";

/** Shows a message from the server, reworded for the page and its time zone. */
export function Said({ children = "" }: { children?: string }): VNode {
  return <>{reword(children, useZone())}</>;
}

export function Problem({ text }: { text?: string }): VNode | null {
  const zone = useZone();
  return text ? <small>{reword(text, zone)}</small> : null;
}
