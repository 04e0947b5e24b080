import type { PodOptions } from "../platform.ts";
import { allowingRoot } from "./security-context.ts";

/** Where a pod runs, and as whom. */
export function podBasics(options: PodOptions): Record<string, unknown> {
  return {
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    serviceAccountName: options.serviceAccountName,
    imagePullSecrets: options.imagePullSecrets,
    securityContext: {
      // Otherwise each task's start would walk over every file of a running database.
      fsGroupChangePolicy: "OnRootMismatch",
      seccompProfile: { type: "RuntimeDefault" },
      ...options.podSecurityContext,
    },
    tolerations: options.tolerations,
    nodeSelector: options.nodeSelector,
    affinity: options.affinity,
    topologySpreadConstraints: options.topologySpreadConstraints,
    priorityClassName: options.priorityClassName,
    schedulerName: options.schedulerName,
    runtimeClassName: options.runtimeClassName,
  };
}

export function containerBasics(options: Pick<PodOptions, "resources" | "containerSecurityContext">): object {
  return {
    resources: options.resources,
    securityContext: allowingRoot(options.containerSecurityContext) ?? {
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
    },
    terminationMessagePolicy: "FallbackToLogsOnError",
  };
}

export function fieldVariable(name: string, fieldPath: string): { name: string; valueFrom: object } {
  return { name, valueFrom: { fieldRef: { fieldPath } } };
}

export function secretVariable(name: string, secret: string, key: string): { name: string; valueFrom: object } {
  return { name, valueFrom: { secretKeyRef: { name: secret, key } } };
}

export function variables(values: Record<string, string>): { name: string; value: string }[] {
  return Object.entries(values).map(([name, value]) => ({ name, value }));
}
