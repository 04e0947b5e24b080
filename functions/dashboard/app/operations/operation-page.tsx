import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { OperationDetail } from "../../../../shared/api/views.ts";
import { cancelOperation, ofOperation } from "../api.ts";
import { PhaseBadge } from "../parts/badge.tsx";
import { Dialog } from "../parts/dialog.tsx";
import { Moment, useNow } from "../parts/moment.tsx";
import { Said } from "../parts/said.tsx";
import { Empty, Loaded, Notice } from "../parts/states.tsx";
import { PageTitle } from "../parts/title.tsx";
import { databaseLink, OPERATIONS_LINK, type OperationName } from "../routes.ts";
import { formatDuration, SECOND } from "../time.ts";
import { useResource } from "../use-resource.ts";
import { useSubmit } from "../use-submit.ts";
import { typeWord } from "../words.ts";
import { Conflicts } from "./conflicts.tsx";
import { Findings } from "./findings.tsx";
import { OnlineCopy } from "./online-copy.tsx";
import { databaseOf, hasEnded } from "./operation-list.tsx";
import { Steps } from "./steps.tsx";
import { Events, TaskLogs } from "./traces.tsx";

export function OperationPage({ named }: { named: OperationName }): VNode {
  const resource = useResource("operation", ofOperation(named, ""), {
    // An operation that was cancelled ends a moment before its object goes.
    everyMs: (operation) => (hasEnded(operation) && !operation.cancelled ? undefined : SECOND),
  });
  const rights = useResource("rights", ofOperation(named, "rights")).data;
  const noun = resource.data ? typeWord(resource.data).toLowerCase() : named.type;
  const [cancel, setCancel] = useState<"asking" | "sent">();
  const gone = resource.data && resource.error?.status === 404;
  const operation = gone ? undefined : resource.data;
  const database = resource.data && <a href={databaseLink(databaseOf(resource.data))}>{resource.data.database}</a>;
  return (
    <>
      <PageTitle
        title={named.name}
        trail={
          <>
            <a href={OPERATIONS_LINK}>Operations</a> / {named.namespace}
            {database && <> / {database}</>}
          </>
        }
        badge={operation && <PhaseBadge operation={operation} />}
        detail={resource.data && <Said>{resource.data.summary}</Said>}
      >
        {operation?.cancellable && rights?.cancel && (
          <button type="button" class="button" onClick={() => setCancel("asking")}>
            Cancel the {noun}
          </button>
        )}
      </PageTitle>
      {gone ? (
        <Empty
          title={`The ${noun} was ${cancel === "sent" || resource.data?.cancelled || resource.data?.cancelling ? "cancelled" : "deleted"}`}
        >
          Its object is gone. Go back to {database}.
        </Empty>
      ) : (
        <Loaded resource={resource} what={`the ${named.type}`}>
          {(data) => <Operation operation={data} mayApprove={rights?.approve === true} />}
        </Loaded>
      )}
      {cancel === "asking" && (
        <Cancel named={named} noun={noun} onClose={() => setCancel(undefined)} onSent={() => setCancel("sent")} />
      )}
    </>
  );
}

function Operation({ operation, mayApprove }: { operation: OperationDetail; mayApprove: boolean }): VNode {
  const { steps, created, completed, requestedBy } = operation;
  const now = useNow(SECOND);
  const elapsed = formatDuration(Math.max(0, (completed ? Date.parse(completed) : now) - Date.parse(created)));
  return (
    <>
      <Standing operation={operation} />
      {operation.online && <OnlineCopy upgrade={operation} mayApprove={mayApprove} />}
      {operation.rehearsal && <Findings rehearsal={operation.rehearsal} />}
      {operation.type === "undo" && hasEnded(operation) && <Conflicts undo={operation} />}
      <div class="columns narrow-first">
        <section class="card stack">
          <h2>Steps</h2>
          {steps.length > 0 ? <Steps steps={steps} now={now} /> : <p class="muted">None has been recorded.</p>}
          <dl class="pairs">
            <dt>Started</dt>
            <dd>
              <Moment at={created} />
            </dd>
            <dt>{hasEnded(operation) ? "Took" : "So far"}</dt>
            <dd>{elapsed}</dd>
            {requestedBy && (
              <>
                <dt>Asked by</dt>
                <dd>{requestedBy}</dd>
              </>
            )}
          </dl>
        </section>
        <div class="stack">
          <Events operation={operation} />
          <TaskLogs operation={operation} />
        </div>
      </div>
    </>
  );
}

function Standing({ operation }: { operation: OperationDetail }): VNode {
  const { phase, state, message, steps, cancellable, cancelling, cancelled } = operation;
  if (hasEnded(operation)) {
    const title = `${typeWord(operation)} ${cancelled ? "cancelled" : phase.toLowerCase()}`;
    return (
      <Notice tone={cancelled ? "info" : phase === "Failed" ? "critical" : "ok"} title={title}>
        {message}
      </Notice>
    );
  }
  const ended = steps.filter((step) => step.state === "done" || step.state === "failed").length;
  const running = steps.find((step) => step.state === "running");
  return (
    <section class="card stack">
      <div class="row apart">
        <h2>{running?.title ?? state}</h2>
        {running && (
          <span class="muted">
            Step {ended + 1} of {steps.length}
          </span>
        )}
      </div>
      <progress aria-label="Steps done" max={Math.max(1, steps.length)} value={running ? ended + 0.5 : ended} />
      <p role="status">
        <Said>{message}</Said>
      </p>
      {!cancellable && !cancelling && <p class="muted">It cannot be cancelled safely at this step.</p>}
    </section>
  );
}

function Cancel({
  named,
  noun,
  onClose,
  onSent,
}: {
  named: OperationName;
  noun: string;
  onClose(): void;
  onSent(): void;
}): VNode {
  const submission = useSubmit(named, (operation) => cancelOperation(operation).then(onSent));
  return (
    <Dialog
      danger
      title={`Cancel ${named.name}?`}
      action={`Cancel the ${noun}`}
      submission={submission}
      onClose={onClose}
    >
      <p>
        It stops, tidies up after itself, and its object is deleted.{" "}
        {named.type === "undo" ? "Rows that it has reversed by then stay reversed." : "The database stays as it is."}
      </p>
    </Dialog>
  );
}
