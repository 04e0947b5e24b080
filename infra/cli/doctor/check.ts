import { messageOf } from "../../../shared/errors.ts";

export interface Check {
  name: string;
  /** Skipped means that it could not be tried from here. */
  result: "ok" | "warning" | "failed" | "skipped";
  /** What was found. Unless it is ok, with the remedy. */
  message: string;
}

export type Finding = Omit<Check, "name">;

export const ok = (message: string): Finding => ({ result: "ok", message });
export const warning = (message: string): Finding => ({ result: "warning", message });
export const failed = (message: string): Finding => ({ result: "failed", message });
export const skipped = (message: string): Finding => ({ result: "skipped", message });

/** Whatever the check throws is its failure, so that the others still run. */
export async function check(name: string, run: () => Promise<Finding>): Promise<Check> {
  return { name, ...(await run().catch((error) => failed(messageOf(error)))) };
}
