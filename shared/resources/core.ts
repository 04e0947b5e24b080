import type { Kind, KubeObject } from "../kube/kube-client.ts";

export interface Secret extends KubeObject {
  type?: string;
  /** Each value is in base 64. */
  data?: Record<string, string>;
}

export interface Lease extends KubeObject {
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
  };
}

export interface KubeEvent extends KubeObject {
  involvedObject: { apiVersion?: string; kind?: string; namespace?: string; name?: string; uid?: string };
  type: string;
  reason: string;
  message: string;
  firstTimestamp?: string;
  lastTimestamp?: string;
}

export const namespaceKind: Kind = { apiVersion: "v1", kind: "Namespace", plural: "namespaces" };
export const secretKind: Kind<Secret> = { apiVersion: "v1", kind: "Secret", plural: "secrets" };
export const eventKind: Kind<KubeEvent> = { apiVersion: "v1", kind: "Event", plural: "events" };
export const leaseKind: Kind<Lease> = { apiVersion: "coordination.k8s.io/v1", kind: "Lease", plural: "leases" };

/** A Lease's times must have exactly six decimals. */
export function leaseTime(date: Date): string {
  return date.toISOString().replace("Z", "000Z");
}

export interface Claim extends KubeObject {
  spec: { accessModes?: string[]; resources?: { requests?: { storage?: string } } };
  status?: { phase?: string };
}

export const claimKind: Kind<Claim> = {
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  plural: "persistentvolumeclaims",
};
