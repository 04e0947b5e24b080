import { createHash } from "node:crypto";
import { Refusal } from "../../../shared/errors.ts";
import {
  type Kind,
  type KubeClient,
  KubeError,
  type KubeObject,
  type NewObject,
} from "../../../shared/kube/kube-client.ts";

/** On each object that this platform keeps up to date: a digest of what it last wrote. */
export const WRITTEN = "refloat.dev/written";

export function digestOf(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 32);
}

export function isOurs(object: KubeObject): boolean {
  return object.metadata.annotations?.[WRITTEN] !== undefined;
}

/**
 * Applies `wanted` unless it was the last thing written, or the live object is someone else's.
 * The write is a conflict if the object has changed since it was read.
 */
export async function writeObject<T extends KubeObject>(
  kube: KubeClient,
  kind: Kind<T>,
  wanted: NewObject,
  live: T | undefined,
  { drifted = false } = {},
): Promise<T> {
  // Claim templates never change, and are given back with Kubernetes' defaults filled in.
  const digest = digestOf({ ...wanted, spec: wanted.spec && { ...wanted.spec, volumeClaimTemplates: undefined } });
  if (live && (!isOurs(live) || (live.metadata.annotations?.[WRITTEN] === digest && !drifted))) return live;
  const annotations = { ...wanted.metadata.annotations, [WRITTEN]: digest };
  const metadata = { ...wanted.metadata, annotations, resourceVersion: live?.metadata.resourceVersion };
  return kube.apply(kind, { ...wanted, metadata }).catch(refuseIfInvalid);
}

/** Users' pod options go into these objects as they are, so the API server is the one to check them. */
export function refuseIfInvalid(error: unknown): never {
  const invalid =
    error instanceof KubeError && (error.status === 422 || /failed to create typed patch/.test(error.message));
  if (!invalid) throw error;
  throw new Refusal(
    "InvalidSpec",
    `Kubernetes turned down the pod settings: ${error.message}. Correct them in the spec.`,
  );
}
