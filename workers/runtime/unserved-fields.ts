import type { KubeObject } from "../../shared/kube/kube-client.ts";
import { WARNED } from "../../shared/resources/annotations.ts";
import type { Run } from "./run.ts";

/** Raises one Warning a generation, which lists the fields of the spec that have no effect. */
export async function warnOfUnservedFields<T extends KubeObject & { spec?: object }>(
  run: Run<T>,
  servedPaths: readonly string[],
): Promise<void> {
  const { uid, generation, annotations } = run.object.metadata;
  const mark = `${uid}/${generation}`;
  if (annotations?.[WARNED] === mark) return;
  const unserved = unservedFields(run.object.spec, servedPaths);
  if (unserved.length === 0) return;
  const message = `These fields are accepted but have no effect: ${unserved.join(", ")}.`;
  // The annotation prevents a repeat after the Event expires, and the Event's fixed name prevents one before it is set.
  await run.event({ type: "Warning", reason: "UnservedFields", message, once: `unserved-${generation}` });
  await run.patchMetadata({ annotations: { [WARNED]: mark } });
}

/**
 * The outermost fields that are set and that no served path reaches into. Paths start below `spec`,
 * cover all that lies below their end, pass through lists, and take `*` for any key of a map.
 */
export function unservedFields(spec: unknown, servedPaths: readonly string[]): string[] {
  const visit = (value: unknown, shown: string, served: string[][]): string[] => {
    if (served.some((rest) => rest.length === 0)) return [];
    if (served.length === 0 || (served.some(([first]) => first === "enabled") && !asksForSomething(value)))
      return asksForSomething(value) ? [shown] : [];
    if (Array.isArray(value)) return value.flatMap((item, index) => visit(item, `${shown}[${index}]`, served));
    return Object.entries(isBlock(value) ? value : {}).flatMap(([key, child]) => {
      const below = served.filter(([first]) => first === key || first === "*").map((rest) => rest.slice(1));
      return visit(child, `${shown}.${key}`, below);
    });
  };
  const served = servedPaths.map((path) => path.split("."));
  return visit(spec, "spec", served);
}

/** An empty value asks for nothing, and nor does a block that is switched off. */
export function asksForSomething(value: unknown): boolean {
  if (!isBlock(value)) return value !== null && value !== undefined && value !== "";
  return !("enabled" in value && value.enabled === false) && Object.keys(value).length > 0;
}

function isBlock(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}
