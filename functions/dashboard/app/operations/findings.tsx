import type { VNode } from "preact";
import type { Rehearsal } from "../../../../shared/resources/operations/rehearsal.ts";
import { Badge } from "../parts/badge.tsx";
import { formatDuration, SECOND } from "../time.ts";

const SEVERITIES = {
  blocker: <Badge tone="critical">Blocker</Badge>,
  risk: <Badge tone="warning">Blocks until accepted</Badge>,
  warning: <Badge tone="unknown">Warning</Badge>,
};

export function Findings({ rehearsal: { findings, downtimeSeconds } }: { rehearsal: Rehearsal }): VNode {
  const blocking = findings.filter(({ severity }) => severity !== "warning");
  const verdict = blocking.length === 1 ? "1 thing blocks" : `${blocking.length} things block`;
  return (
    <section class="card stack">
      <div class="row apart">
        <h2>{blocking.length > 0 ? verdict : "Nothing blocks"} the upgrade</h2>
        {downtimeSeconds !== undefined && (
          <span>Expected downtime: about {formatDuration(downtimeSeconds * SECOND)}</span>
        )}
      </div>
      {findings.length > 0 && (
        <ul class="entries">
          {[...blocking, ...findings.filter((finding) => !blocking.includes(finding))].map(
            ({ check, severity, problem, mend }) => (
              <li key={`${check}/${problem}`}>
                <div class="row">
                  <strong>{check}</strong>
                  {SEVERITIES[severity]}
                </div>
                <p>{problem}</p>
                <p class="muted">{mend}</p>
              </li>
            ),
          )}
        </ul>
      )}
    </section>
  );
}
