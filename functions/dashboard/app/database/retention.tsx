import type { VNode } from "preact";
import type { DatabaseView } from "../../../../shared/api/views.ts";
import type { RetentionPreview } from "../../../../shared/database/retention/preview.ts";
import { formatBytes } from "../../../../shared/format.ts";
import { ofDatabase } from "../api.ts";
import { Badge } from "../parts/badge.tsx";
import { Moment } from "../parts/moment.tsx";
import { Said } from "../parts/said.tsx";
import { Empty, Loaded, Notice } from "../parts/states.tsx";
import { type Column, Name, Table } from "../parts/table.tsx";
import { MINUTE } from "../time.ts";
import { useResource } from "../use-resource.ts";

type Item = RetentionPreview["items"][number];

const COLUMNS: Column<Item>[] = [
  {
    title: "What",
    cell: ({ type, name, at }) => (
      <Name name={name}>
        {type === "StoredBackup" ? "Backup without an object" : type}
        {at && (
          <>
            {" "}
            · <Moment at={at} />
          </>
        )}
      </Name>
    ),
  },
  { title: "Verdict", cell: ({ keep }) => <Badge tone={keep ? "ok" : "warning"}>{keep ? "Keep" : "Delete"}</Badge> },
  { title: "Why", wide: true, cell: ({ message }) => <Said>{message}</Said> },
  { title: "Size", cell: ({ bytes }) => (bytes === undefined ? <span class="muted">–</span> : formatBytes(bytes)) },
];

export function Retention({ database }: { database: DatabaseView }): VNode {
  const preview = useResource("retention", ofDatabase(database, "retention"), { everyMs: MINUTE });
  return (
    <Loaded resource={preview} what="the retention preview">
      {({ rules, dryRun, problems, items }) => {
        const going = items.filter(({ keep }) => !keep);
        return (
          <>
            <section class="card stack">
              <h2>
                Retention {dryRun ? "would delete" : "will delete"}{" "}
                {going.length > 0 ? `${going.length} of ${items.length}` : "nothing"}
              </h2>
              {rules.length > 0 ? (
                <ul class="rules">
                  {rules.map((rule) => (
                    <li key={rule}>It keeps {rule}.</li>
                  ))}
                </ul>
              ) : (
                <p class="muted">
                  No rule is set. Give the database's BackupPolicy a <code>spec.retention</code> to limit what is kept.
                </p>
              )}
              {dryRun && <Notice tone="info">The policy is in a dry run, so it deletes nothing.</Notice>}
              {problems.map((problem) => (
                <Notice key={problem} tone="warning">
                  {problem}
                </Notice>
              ))}
            </section>
            <Table
              label="Retention's verdicts"
              columns={COLUMNS}
              items={[...going, ...items.filter(({ keep }) => keep)]}
              keyOf={({ type, kind, name, keep, at }) => [type, kind, name, keep, at].join("/")}
            >
              <Empty title="Nothing is stored yet" />
            </Table>
          </>
        );
      }}
    </Loaded>
  );
}
