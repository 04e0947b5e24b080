import type { VNode } from "preact";
import { useZone } from "../preferences.ts";
import { reword } from "../reword.ts";

/** For every message that comes from the server. */
export function Said({ children = "" }: { children?: string }): VNode {
  return <>{reword(children, useZone())}</>;
}
