import type { StorageRule } from "../rig/storage-proxy.ts";
import type { Fault } from "./fault.ts";

/** A restore without room to stage has to wait for its safety backup, and so for the first site. */
const LONGEST_OUTAGE_MS = 45_000;

/** The first site answers nothing, so the restore reads from the mirror, and archives the last commits there. */
export const SITE_DOWN: Fault = {
  name: "site-down",
  during: { restore: ["check", "check", "stage", "stop"] },
  weight: 0,
  async strike({ site, operation, hit }) {
    const rule: StorageRule = () => ({ type: "reset" });
    site.proxy.rules.add(rule);
    hit();
    await operation.last(LONGEST_OUTAGE_MS);
    site.proxy.rules.delete(rule);
  },
};
