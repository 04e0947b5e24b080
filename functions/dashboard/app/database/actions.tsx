import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { DatabaseView, RightsView } from "../../../../shared/api/views.ts";
import { useStart } from "../operations/use-start.ts";
import { Dialog } from "../parts/dialog.tsx";
import { Choice } from "../parts/field.tsx";
import { UndoForm } from "./undo-form.tsx";
import { RehearsalForm, UpgradeForm } from "./upgrade-form.tsx";

interface FormProps {
  database: DatabaseView;
  onClose(): void;
}

const ACTIONS = [
  { right: "backup", title: "Back up now", Form: BackupForm },
  { right: "drill", title: "Run a drill", Form: DrillForm },
  { right: "restore", title: "Undo the last restore", Form: UndoForm },
  { right: "upgrade", title: "Rehearse an upgrade", Form: RehearsalForm },
  { right: "upgrade", title: "Upgrade", Form: UpgradeForm },
] as const;

export function Actions({ database, rights }: { database: DatabaseView; rights?: RightsView }): VNode {
  const [open, setOpen] = useState<(typeof ACTIONS)[number]>();
  return (
    <>
      {ACTIONS.filter(({ right }) => rights?.[right]).map((action) => (
        <button key={action.title} type="button" class="button" onClick={() => setOpen(action)}>
          {action.title}
        </button>
      ))}
      {open && <open.Form database={database} onClose={() => setOpen(undefined)} />}
    </>
  );
}

function BackupForm({ database, onClose }: FormProps): VNode {
  const [storage, setStorage] = useState<string>();
  const submission = useStart("backup", database, { storage });
  const options = [
    { value: undefined, title: "The usual storage", detail: "That of its first schedule, or else of its archive." },
    ...database.storages.map((name) => ({ value: name, title: name })),
  ];
  return (
    <Dialog title={`Back up ${database.name}`} action="Start the backup" submission={submission} onClose={onClose}>
      <p>The database keeps serving while it is copied.</p>
      {database.storages.length > 1 && (
        <Choice label="Store it in" value={storage} onValue={setStorage} options={options} />
      )}
    </Dialog>
  );
}

function DrillForm({ database, onClose }: FormProps): VNode {
  const [mode, setMode] = useState<"Restore" | "Verify">("Restore");
  const submission = useStart("drill", database, { mode });
  const options = [
    { value: "Restore", title: "Restore it", detail: "On a private server, and run the policy's checks there." },
    { value: "Verify", title: "Only verify it", detail: "Read every part against its checksum." },
  ] as const;
  return (
    <Dialog title={`Drill ${database.name}`} action="Start the drill" submission={submission} onClose={onClose}>
      <p>A drill proves the newest backup that leads to the live data. The database is not touched.</p>
      <Choice label="How" value={mode} onValue={setMode} options={[...options]} />
    </Dialog>
  );
}
