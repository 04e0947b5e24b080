import type { Dice } from "../dice.ts";
import type { Harm, StorageCall, StorageRule } from "../rig/storage-proxy.ts";
import type { Fault } from "./fault.ts";
import { DEADLINE_MS } from "./fault.ts";

const RESTORE = ["check", "check", "check", "stop"];
const DURING = {
  backup: ["check"],
  restore: RESTORE,
  rivals: RESTORE,
  verify: ["check"],
  prune: ["judge"],
  upgrade: ["await-permission", "rehearse", "stop"],
};

interface Spoiler {
  weight: number;
  harm(dice: Dice): Harm;
  /** The most requests that it spoils in one round. */
  most?: number;
  /** The most times that it spoils one and the same request. */
  repeats?: number;
  suits?(call: StorageCall): boolean;
}

/** Lets a few requests pass, and then spoils some of the rest. */
function storageFault(name: string, { weight, harm, most = 12, repeats = 4, suits = () => true }: Spoiler): Fault {
  return {
    name: `storage-${name}`,
    during: DURING,
    weight,
    async strike({ site, operation, dice, hit }) {
      // The archiver and the mirror's task never rest, and could use up the fault before the operation met it.
      const budget = { archive: most, backup: most, watch: most };
      const spoilt = new Map<string, number>();
      let spared = dice.between(0, most > 1 ? 3 : 12);
      const rule: StorageRule = (call) => {
        const [request, side] = [
          `${call.method} ${call.key}`,
          call.key.startsWith("timelines/")
            ? "archive"
            : call.isListing && /^$|manifest\.json$/.test(call.key)
              ? "watch"
              : "backup",
        ] as const;
        const times = spoilt.get(request) ?? 0;
        if (!suits(call) || spared-- > 0 || budget[side] === 0 || times === repeats || dice.chance(0.5)) return;
        budget[side]--;
        spoilt.set(request, times + 1);
        hit(request);
        return harm(dice);
      };
      site.proxy.rules.add(rule);
      await operation.last(DEADLINE_MS);
      site.proxy.rules.delete(rule);
    },
  };
}

const answer = (status: number, code: string): Spoiler => ({
  weight: 2,
  harm: () => ({ type: "answer", status, code }),
});

export const STORAGE_FAULTS: Fault[] = [
  storageFault("500", answer(500, "InternalError")),
  storageFault("503", answer(503, "SlowDown")),
  storageFault("429", answer(429, "TooManyRequests")),
  storageFault("reset", { weight: 2, harm: () => ({ type: "reset" }) }),
  storageFault("stall", { weight: 1, most: 1, harm: (dice) => ({ type: "stall", at: dice.share() }) }),
  storageFault("truncation", { weight: 3, harm: (dice) => ({ type: "truncate", at: dice.share() }) }),
  // A listing has no checksum but that of TLS. The same read spoilt twice is damage, and not a passing fault.
  storageFault("bit-flip", {
    weight: 5,
    repeats: 1,
    suits: ({ method, isListing, query, size }) =>
      !isListing && (method === "GET" || (method === "PUT" && size > 0 && query.get("comp") !== "blocklist")),
    harm: (dice) => ({ type: "flip", at: dice.share() }),
  }),
  storageFault("reply-lost", {
    weight: 4,
    suits: ({ method }) => method !== "GET" && method !== "HEAD",
    harm: () => ({ type: "lose reply" }),
  }),
];
