import { mkdir } from "node:fs/promises";
import { readRecord, writeRecord } from "../../files/durable-files.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { type Site, siteOf, type UpgradeInput } from "../site.ts";

interface Allowance {
  wasHeld: boolean;
}

const SWAP_ALLOWED = "swap-allowed.json";

/** Tells the task that follows to swap. A task has no other way to hear from a worker. */
export async function allowSwap(input: UpgradeInput & Allowance, context: AgentContext): Promise<void> {
  const site = siteOf(input, context);
  await mkdir(site.work(), { recursive: true });
  await writeRecord(site.work(SWAP_ALLOWED), { wasHeld: input.wasHeld });
}

export function readAllowance(site: Site): Promise<Allowance | undefined> {
  return readRecord(site.work(SWAP_ALLOWED));
}
