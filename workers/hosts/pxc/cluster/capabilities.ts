import type { Services } from "../../../runtime/run.ts";
import { customUsers } from "../passwords/custom-users.ts";
import { passwordRotation } from "../passwords/password-rotation.ts";
import { haproxy } from "../proxies/haproxy.ts";
import { proxyCapability } from "../proxies/proxies.ts";
import { proxysql } from "../proxies/proxysql.ts";
import { replication } from "../replication/replication.ts";
import { imageTrial } from "../rollout/image-trial.ts";
import { rollout } from "../rollout/rollout.ts";
import { tls } from "../tls/tls.ts";
import { upgradeOptions } from "../versions/upgrade-options.ts";
import type { Capability } from "./capability.ts";
import { exposedMembers } from "./exposed-members.ts";
import { volumeGrowth } from "./volume-growth.ts";

/** A cluster's capabilities, in the order in which they run. */
export function clusterCapabilities({ hosts }: Services, disabledKinds: readonly string[]): Capability[] {
  const { agentImage } = hosts;
  if (!agentImage) return [];
  return [
    tls,
    passwordRotation,
    customUsers,
    replication,
    proxyCapability(haproxy),
    proxyCapability(proxysql),
    exposedMembers,
    volumeGrowth,
    imageTrial(disabledKinds),
    rollout,
    upgradeOptions,
  ];
}
