import { runMember } from "../galera/run-member.ts";
import { inPod } from "../upgrade/pod/in-pod.ts";
import { addToPmm } from "./add-to-pmm.ts";
import { eraseSelftest } from "./erase-selftest.ts";
import { mysqlActions } from "./mysql.ts";
import { postgresActions } from "./postgres.ts";
import { podActions } from "./postgres-pod.ts";

/** Everything that a task can ask of the agent. Workers import only its type. */
export const actions = {
  ...mysqlActions,
  ...inPod({ ...postgresActions, ...podActions }),
  eraseSelftest,
  runMember,
  addToPmm,
};

export type Actions = typeof actions;
