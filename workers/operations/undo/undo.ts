import type { Reconcile } from "../../../shared/queue/work-key.ts";
export const undo = (): Reconcile => async () => ({});
