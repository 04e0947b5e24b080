import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { poll } from "../../../infra/stack/poll.ts";
import { isListening } from "../../../infra/stack/ports.ts";
import { namespaceKind } from "../../../shared/resources/core.ts";
import type { ApiRule } from "../rig/api-proxy.ts";
import { ALWAYS, type Fault, type Scene, signal } from "./fault.ts";
import { killKept } from "./kills.ts";

const shared = (name: string, weight: number, thing: string, strike: Fault["strike"]): Fault => ({
  name,
  weight,
  during: ALWAYS,
  isShared: true,
  strike: (scene) => scene.rig.inTurn(thing, () => strike(scene)),
});

async function withRule({ rig, operation }: Scene, ms: number, rule: ApiRule) {
  rig.api.rules.add(rule);
  await operation.last(ms);
  rig.api.rules.delete(rule);
}

export const CONTROL_PLANE_FAULTS: Fault[] = [
  shared("valkey-restarted", 2, "valkey", async (scene) => {
    await killKept(scene, "valkey");
    await poll("Valkey to answer", () => isListening(Number(new URL(scene.rig.access.redisUrl).port)));
  }),
  shared("valkey-emptied", 2, "valkey", async ({ rig, hit }) => {
    const redis = new Redis(rig.access.redisUrl);
    await redis.flushall().finally(() => redis.disconnect());
    hit();
  }),
  // Its connections stay open and say nothing, which is harder to notice than a refusal.
  shared("valkey-unreachable", 1, "valkey", async ({ rig, dice, hit }) => {
    const [pid, ms] = [rig.pidOf("valkey"), dice.pick([2000, 4000, 6000, 14_000])];
    if (signal(pid, "SIGSTOP")) hit(`for ${ms} ms`);
    await sleep(ms);
    signal(pid, "SIGCONT");
  }),
  shared("api-server-restarted", 0.2, "api", async (scene) => {
    await killKept(scene, "kube-apiserver");
    await scene.rig.kube.get(namespaceKind, { namespace: "", name: "default" });
    scene.rig.mirror.resync();
  }),
  shared("watches-expired", 2, "api", async ({ rig, dice, hit }) => {
    const expire = rig.api.deafenWatches();
    hit();
    await sleep(dice.between(500, 3000));
    expire();
  }),
  {
    name: "api-throttling",
    during: ALWAYS,
    weight: 2,
    strike(scene) {
      const { site, dice, hit } = scene;
      const odds = dice.pick([0.3, 0.7, 1]);
      return withRule(scene, dice.between(2000, 8000), {
        throttles({ path }) {
          // Calls that name no namespace are the watches and their lists.
          const isOthers = path.includes("/namespaces/") && !path.includes(`/${site.namespace}/`);
          if (isOthers || !dice.chance(odds)) return false;
          hit();
          return true;
        },
      });
    },
  },
  {
    name: "api-reply-lost",
    during: ALWAYS,
    weight: 3,
    strike(scene) {
      const { site, dice, hit } = scene;
      let left = dice.between(2, 8);
      return withRule(scene, 60_000, {
        answered({ method, path }) {
          if (method === "GET" || !path.includes(`/${site.namespace}/`) || !dice.chance(0.4) || left-- <= 0) return;
          hit(`${method} ${path}`);
          return "lose reply";
        },
      });
    },
  },
];
