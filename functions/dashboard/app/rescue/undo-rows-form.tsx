import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { OperationDetail } from "../../../../shared/api/views.ts";
import type { Change } from "../../../../shared/database/history/changes.ts";
import type { OnConflict } from "../../../../shared/resources/operations/undo.ts";
import { ofOperation, startOperation } from "../api.ts";
import { Conflicts } from "../operations/conflicts.tsx";
import { hasEnded } from "../operations/operation-list.tsx";
import { useStart } from "../operations/use-start.ts";
import { Choice } from "../parts/field.tsx";
import { Icon } from "../parts/icon.tsx";
import { Busy, Loaded, Notice } from "../parts/states.tsx";
import type { Named } from "../routes.ts";
import { SECOND } from "../time.ts";
import { useResource } from "../use-resource.ts";
import { useSubmit } from "../use-submit.ts";

const CHOICES: { value: OnConflict; title: string; detail: string }[] = [
  { value: "Refuse", title: "Change nothing", detail: "One such row refuses the whole undo." },
  { value: "Leave", title: "Leave those rows", detail: "They keep their later values." },
  { value: "Overwrite", title: "Overwrite them", detail: "They get their old values too." },
];

export function UndoRowsForm({ database, change }: { database: Named; change: Change }): VNode {
  const [onConflict, setOnConflict] = useState<OnConflict>("Refuse");
  const [plans, setPlans] = useState<OperationDetail[]>([]);
  const request = { gtids: change.gtid, timeline: change.timeline, onConflict };
  const { busy, error, onSubmit } = useStart("undo", database, request);
  const { namespace, name, kind } = database;
  // The count makes each further check a new request, since the rows may have changed.
  const checking = useSubmit([request, plans.length], async (_, key) => {
    const body = { ...request, mode: "Plan", namespace, database: name, kind };
    setPlans([await startOperation("undo", body, key), ...plans]);
  });
  return (
    <form class="stack" onSubmit={onSubmit}>
      <Choice label="If rows were changed again since" value={onConflict} onValue={setOnConflict} options={CHOICES} />
      {plans[0] && <Plan key={plans[0].name} started={plans[0]} />}
      {(error ?? checking.error) && <Notice tone="critical">{error ?? checking.error}</Notice>}
      <div class="row apart">
        <button type="button" class="button" aria-busy={checking.busy} onClick={checking.onSubmit}>
          Check for conflicts
        </button>
        <button type="submit" class="button primary" aria-busy={busy}>
          <Icon name="rewind" />
          Undo the change
        </button>
      </div>
    </form>
  );
}

function Plan({ started }: { started: OperationDetail }): VNode {
  const plan = useResource(started.name, ofOperation(started, ""), {
    everyMs: (operation) => (hasEnded(operation) ? undefined : SECOND),
  });
  return (
    <Loaded resource={plan} what="the plan">
      {(operation) =>
        hasEnded(operation) ? (
          <>
            <Notice tone={operation.phase === "Failed" ? "warning" : "ok"}>{operation.message}</Notice>
            <Conflicts undo={operation} />
          </>
        ) : (
          <Busy>{operation.message}</Busy>
        )
      }
    </Loaded>
  );
}
