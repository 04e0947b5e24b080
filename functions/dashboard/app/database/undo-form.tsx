import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { DatabaseView } from "../../../../shared/api/views.ts";
import { ofDatabase } from "../api.ts";
import { useStart } from "../operations/use-start.ts";
import { ConfirmField } from "../parts/confirm-field.tsx";
import { Dialog } from "../parts/dialog.tsx";
import { Moment } from "../parts/moment.tsx";
import { Said } from "../parts/said.tsx";
import { Loaded } from "../parts/states.tsx";
import { useResource } from "../use-resource.ts";

export function UndoForm({ database, onClose }: { database: DatabaseView; onClose(): void }): VNode {
  const [typed, setTyped] = useState("");
  const plan = useResource("undo", ofDatabase(database, "plan", { type: "undo" }));
  const request = { backup: plan.data?.backup.name, plannedOn: plan.data?.plannedOn, confirm: typed.trim() };
  const submission = useStart("restore", database, request);
  return (
    <Dialog
      title={`Undo the last restore of ${database.name}`}
      action="Bring the data back"
      danger
      disabled={!plan.data || typed.trim() !== database.name}
      submission={submission}
      onClose={onClose}
    >
      <Loaded resource={plan} what="the plan">
        {({ backup, leftBehind }) => (
          <>
            <p>
              The database goes back to what it held at <Moment at={backup.at} />, from safety backup {backup.name}. It
              restarts once.
            </p>
            <p>
              <strong>Left behind:</strong> <Said>{leftBehind?.message}</Said> The present data gets a safety backup
              too, so this can be undone in turn.
            </p>
            <ConfirmField name={database.name} value={typed} onValue={setTyped} />
          </>
        )}
      </Loaded>
    </Dialog>
  );
}
