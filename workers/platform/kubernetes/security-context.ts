import type { PodOptions } from "../platform.ts";

export interface SeLinuxOptions {
  level?: string;
}

/** The security context of a pod or of a container. */
export interface SecurityContext {
  runAsUser?: number;
  seLinuxOptions?: SeLinuxOptions;
}

export type SecurityOptions = Pick<PodOptions, "podSecurityContext" | "containerSecurityContext">;

/** A container that asks for root would not start under its pod's `runAsNonRoot`. */
export function allowingRoot(context: SecurityContext | undefined): object | undefined {
  return context?.runAsUser === 0 ? { runAsNonRoot: false, ...context } : context;
}

/** A container's own options replace its pod's whole. */
export function seLinuxOf({
  podSecurityContext,
  containerSecurityContext,
}: SecurityOptions): SeLinuxOptions | undefined {
  const contexts: (SecurityContext | undefined)[] = [containerSecurityContext, podSecurityContext];
  return contexts.find((context) => context?.seLinuxOptions)?.seLinuxOptions;
}
