import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { RestoreRequest } from "../../../../shared/api/requests.ts";
import type { DatabaseView } from "../../../../shared/api/views.ts";
import type { PointPlan } from "../../../../shared/database/history/point-plan.ts";
import { useStart } from "../operations/use-start.ts";
import { ConfirmField } from "../parts/confirm-field.tsx";
import { Icon } from "../parts/icon.tsx";
import { Said } from "../parts/said.tsx";
import { Notice } from "../parts/states.tsx";

interface Props {
  database: DatabaseView;
  /** Nothing can be sent without a plan. */
  plan?: PointPlan;
}

/** The restore does what was shown, even if a newer backup has come since. It is refused after another restore. */
export function requestFor(plan?: PointPlan): Pick<RestoreRequest, "backup" | "target" | "timeline" | "plannedOn"> {
  const { backup, pitr, timeline, plannedOn } = plan ?? {};
  return { backup: backup?.name, target: pitr as RestoreRequest["target"], timeline, plannedOn };
}

export function DatabaseForm({ database, plan }: Props): VNode {
  const [typed, setTyped] = useState("");
  const { busy, error, onSubmit } = useStart("restore", database, { ...requestFor(plan), confirm: typed.trim() });
  return (
    <form class="stack" onSubmit={onSubmit}>
      <Notice tone="warning">
        This replaces all data of {database.namespace}/{database.name}.{" "}
        {plan?.leftBehind && (
          <>
            <strong>Left behind:</strong> <Said>{plan.leftBehind.message}</Said> The present data is kept as a safety
            backup, which "Undo the last restore" brings back.
          </>
        )}
      </Notice>
      <div class="row fields">
        <ConfirmField name={database.name} value={typed} onValue={setTyped} />
        <button type="submit" class="button danger" disabled={!plan || typed.trim() !== database.name} aria-busy={busy}>
          <Icon name="rewind" />
          Restore the database
        </button>
      </div>
      {error && <Notice tone="critical">{error}</Notice>}
    </form>
  );
}
