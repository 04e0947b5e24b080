import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { OperationDetail } from "../../../../shared/api/views.ts";
import { formatBytes } from "../../../../shared/format.ts";
import { approveUpgrade } from "../api.ts";
import { ConfirmField } from "../parts/confirm-field.tsx";
import { Dialog } from "../parts/dialog.tsx";
import { Moment } from "../parts/moment.tsx";
import { useSubmit } from "../use-submit.ts";

/** How an online upgrade's copy stands. */
export function OnlineCopy({ upgrade, mayApprove }: { upgrade: OperationDetail; mayApprove: boolean }): VNode {
  const { held, lagBytes, comparison } = upgrade.online ?? {};
  const [isAsking, setAsking] = useState(false);
  const count = (number: number): string => number.toLocaleString("en");
  return (
    <section class="card stack">
      <div class="row apart">
        <h2>The upgraded copy</h2>
        {held && mayApprove && (
          <button type="button" class="button" onClick={() => setAsking(true)}>
            Approve the swap
          </button>
        )}
      </div>
      <dl class="pairs">
        {lagBytes !== undefined && (
          <>
            <dt>Lag</dt>
            <dd>{formatBytes(lagBytes)} of WAL</dd>
          </>
        )}
        <dt>Comparison</dt>
        <dd>
          {comparison ? (
            <>
              Equal: {count(comparison.rows)} rows in {count(comparison.tables)} tables, at{" "}
              <Moment at={comparison.at} />
            </>
          ) : (
            "Not made yet"
          )}
        </dd>
      </dl>
      {held && (
        <p class="muted">
          To try queries on it:{" "}
          <code>
            refloat sql {upgrade.database} -n {upgrade.namespace} --upgrade
          </code>
        </p>
      )}
      {isAsking && <Approve upgrade={upgrade} onClose={() => setAsking(false)} />}
    </section>
  );
}

function Approve({ upgrade, onClose }: { upgrade: OperationDetail; onClose(): void }): VNode {
  const [typed, setTyped] = useState("");
  const submission = useSubmit({ confirm: typed.trim() }, (body) => approveUpgrade(upgrade, body).then(onClose));
  return (
    <Dialog
      danger
      title={`Swap the copy in for ${upgrade.database}?`}
      action="Swap it in"
      disabled={typed.trim() !== upgrade.database}
      submission={submission}
      onClose={onClose}
    >
      <p>A snapshot is stored first. Then the database restarts once, on the new version.</p>
      <ConfirmField name={upgrade.database} value={typed} onValue={setTyped} />
    </Dialog>
  );
}
