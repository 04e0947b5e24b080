import { addToPmm } from "./add-to-pmm.ts";
import { eraseSelftest } from "./erase-selftest.ts";
import { runMember } from "./member/run-member.ts";
import { mysqlActions } from "./mysql/actions.ts";
import { postgresActions } from "./postgres/actions.ts";
import { podActions } from "./postgres/pod/actions.ts";
import { inPod } from "./postgres/pod/in-pod.ts";

/** Everything that a task can ask of the agent. Workers import only its type. */
export const actions = {
  ...mysqlActions,
  ...inPod({ ...postgresActions, ...podActions }),
  eraseSelftest,
  runMember,
  addToPmm,
};

export type Actions = typeof actions;
