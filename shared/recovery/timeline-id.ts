import { createHash } from "node:crypto";
import type { ObjectName } from "../kube/kube-client.ts";

/** Begins each timeline of one database, so that a dump which is loaded into another does not bring its history along. */
export function timelinePrefix({ namespace, name }: ObjectName): string {
  return digest(`${namespace}/${name}`).slice(0, 8);
}

/** The same seed gives the same timeline. */
export function newTimeline(prefix: string, seed: string): string {
  return (prefix + digest(seed).slice(0, 24)).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}
