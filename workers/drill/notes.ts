import type { Drill } from "../../shared/resources/drill.ts";
import type { DrillInput } from "../agent/mysql/drill/run-drill.ts";
import type { OperationRun, Step } from "../workflow/step.ts";

/** The request as it was checked. Later edits of the object or the policy do not change a drill under way. */
export interface DrillRequest {
  mode: "Restore" | "Verify";
  cluster: string;
  tried: { kind: string; name: string; uid: string };
  /** The cluster's storage whose pod options apply. */
  storageName?: string;
  input: DrillInput;
}

export interface DrillNotes {
  request: DrillRequest;
  recoverySeconds: number;
  /** What a drill that passed did. */
  summary: string;
  /** The backup was marked as failed. */
  marked: boolean;
}

export type DrillRun = OperationRun<Drill, DrillNotes>;
export type DrillStep = Step<Drill, DrillNotes>;
