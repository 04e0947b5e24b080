import { inject } from "vitest";
import { applyCrds } from "../../infra/stack/servers.ts";
import { connectKube } from "../../shared/kube/connect.ts";
import { healthCheckKind } from "../../shared/resources/fleet/cluster-api.ts";
import { startWorld } from "./world.ts";

/** A world that serves MachineHealthChecks. */
export async function startHealthWorld() {
  await applyCrds(connectKube(inject("servers").kubeconfig), undefined, [healthCheckKind.kind]);
  return startWorld({ REFLOAT_ENABLED_KINDS: healthCheckKind.kind });
}
