import type { VNode } from "preact";
import type { DatabaseView } from "../../../../shared/api/views.ts";
import type { HistoryBackup } from "../../../../shared/database/history/timeline.ts";
import { Badge } from "../parts/badge.tsx";
import { Age, Moment } from "../parts/moment.tsx";
import { Problem } from "../parts/said.tsx";
import { Empty } from "../parts/states.tsx";
import { type Column, Name, Table } from "../parts/table.tsx";
import { operationLink } from "../routes.ts";

interface Props {
  database: DatabaseView;
  backups: HistoryBackup[];
  onRestore(backup: HistoryBackup): void;
}

export function Backups({ database: { namespace }, backups, onRestore }: Props): VNode {
  if (backups.length === 0)
    return <Empty title="No backups">Nothing can be restored until there is one. Choose "Back up now".</Empty>;
  const columns: Column<HistoryBackup>[] = [
    {
      title: "Backup",
      cell: ({ kind, name, at, storageName, held, safety, incremental }) => (
        <Name name={name} href={operationLink({ type: "backup", namespace, name, kind })}>
          <Moment at={at} /> · {safety && !safety.stored ? "on the volume" : storageName}
          {safety && ` · safety backup of ${safety.restore.replace("/", " ")}`}
          {incremental && " · incremental"}
          {held && " · on hold"}
        </Name>
      ),
    },
    {
      title: "State",
      wide: true,
      cell: (backup) => (
        <>
          <StateBadge backup={backup} />
          {backup.abandoned && (
            <>
              {" "}
              <Badge tone="unknown">Abandoned timeline</Badge>
              <small>It does not lead to the data that the database has now.</small>
            </>
          )}
          <Problem text={backup.problem} />
        </>
      ),
    },
    { title: "Drill", cell: ({ drill }) => <Proof proof={drill} /> },
    { title: "Verify", cell: ({ verify }) => <Proof proof={verify} /> },
    {
      title: "Restore",
      cell: (backup) =>
        (backup.state === "Succeeded" || backup.safety) && (
          <button type="button" class="link" onClick={() => onRestore(backup)}>
            See the plan<span class="unseen"> for {backup.name}</span>
          </button>
        ),
    },
  ];
  return <Table label="Backups" columns={columns} items={backups} keyOf={({ kind, name }) => `${kind}/${name}`} />;
}

function StateBadge({ backup: { state, good } }: { backup: HistoryBackup }): VNode {
  if (state === "Succeeded") return good ? <Badge tone="ok">Succeeded</Badge> : <Badge tone="warning">In doubt</Badge>;
  return <Badge tone={state === "Failed" ? "critical" : "busy"}>{state}</Badge>;
}

export function Proof({ proof }: { proof?: { passed: boolean; at: string } }): VNode {
  if (!proof) return <span class="muted">Never</span>;
  return (
    <span class={proof.passed ? undefined : "bad"}>
      {proof.passed ? "Passed" : "Failed"} <Age at={proof.at} />
    </span>
  );
}
