import type { Engine, EngineContext } from "../engines/engine.ts";
import { mysqlEngine } from "../engines/mysql/mysql-engine.ts";
import { postgresEngine } from "../engines/postgres/postgres-engine.ts";
import { runMember } from "../galera/run-member.ts";
import type { Action } from "../protocol/protocol.ts";
import type { CopiedTables, TablesInput } from "../restore/tables.ts";
import { leaveRoot } from "../upgrade/pod/identity.ts";
import { inPod } from "../upgrade/pod/in-pod.ts";
import { addToPmm } from "./add-to-pmm.ts";
import { eraseSelftest } from "./erase-selftest.ts";
import { mysqlActions } from "./mysql.ts";
import { postgresActions } from "./postgres.ts";
import { podActions } from "./postgres-pod.ts";
import { restoreActions } from "./restore.ts";
import { upgradeActions } from "./upgrade.ts";

type Table = Record<string, Action<never, unknown>>;
type EngineTable = Record<string, (input: never, context: EngineContext) => Promise<unknown>>;

const commonActions = { ...inPod({ ...upgradeActions, ...podActions }), eraseSelftest, runMember, addToPmm };

/** Everything that a task can ask of the agent. Workers import only its type. */
export type Actions = typeof commonActions &
  typeof restoreActions &
  Omit<typeof mysqlActions, "restoreTables"> &
  Pick<typeof postgresActions, "releaseLog"> & { restoreTables: Action<TablesInput, CopiedTables> };

/** The actions of a task for this family of database. */
export function actionsFor(family: string | undefined): Table {
  const own =
    family === "postgres"
      ? withEngine({ ...restoreActions, ...postgresActions }, postgresEngine, leaveRoot)
      : withEngine({ ...restoreActions, ...mysqlActions }, mysqlEngine);
  return { ...commonActions, ...own };
}

function withEngine(actions: EngineTable, engine: Engine, first?: () => Promise<void>): Table {
  const bound = Object.entries(actions).map(([name, act]): [string, Table[string]] => [
    name,
    async (input, context) => {
      await first?.();
      return act(input, { ...context, engine });
    },
  ]);
  return Object.fromEntries(bound);
}
