import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { DatabaseView } from "../../../../shared/api/views.ts";
import { useStart } from "../operations/use-start.ts";
import { ConfirmField } from "../parts/confirm-field.tsx";
import { Dialog } from "../parts/dialog.tsx";
import { Choice, Field } from "../parts/field.tsx";

interface Props {
  database: DatabaseView;
  onClose(): void;
}

const WAYS = [
  { value: "plain", title: "Stop and upgrade", detail: "It is down while pg_upgrade runs, and needs little room." },
  { value: "online", title: "Online", detail: "A copy is upgraded beside it. It is down for one restart." },
  { value: "held", title: "Online, with a hold", detail: "The copy waits for your approval before the swap." },
] as const;

export function RehearsalForm(props: Props): VNode {
  return <Form {...props} dryRun />;
}

export function UpgradeForm(props: Props): VNode {
  return <Form {...props} dryRun={false} />;
}

function Form({ database, onClose, dryRun }: Props & { dryRun: boolean }): VNode {
  const least = Number.parseInt(database.version ?? "", 10) + 1 || 10;
  const [version, setVersion] = useState(String(least));
  const isValid = /^\d\d$/.test(version) && Number(version) >= least;
  const [way, setWay] = useState<(typeof WAYS)[number]["value"]>("plain");
  const [texts, setTexts] = useState({ image: "", toImage: "", address: "", secretName: "", confirm: "" });
  const field = (name: keyof typeof texts): { value: string; onValue(value: string): void } => ({
    value: texts[name],
    onValue: (value) => setTexts((before) => ({ ...before, [name]: value })),
  });
  const given = (name: keyof typeof texts): string | undefined => texts[name].trim() || undefined;
  const pgbouncer = given("address") ? { address: given("address"), secretName: given("secretName") } : undefined;
  const submission = useStart("upgrade", database, {
    toVersion: Number(version),
    dryRun,
    image: given("image"),
    toImage: given("toImage"),
    online: way === "plain" ? undefined : { hold: way === "held", pgbouncer },
    confirm: given("confirm"),
  });
  return (
    <Dialog
      title={dryRun ? `Rehearse an upgrade of ${database.name}` : `Upgrade ${database.name}`}
      action={dryRun ? "Start the rehearsal" : "Start the upgrade"}
      danger={!dryRun}
      disabled={!isValid || (!dryRun && given("confirm") !== database.name)}
      submission={submission}
      onClose={onClose}
    >
      <p>
        {dryRun
          ? "It lists what would block the upgrade, and estimates the downtime. The database keeps serving, and is not changed."
          : "It is rehearsed first, and a snapshot is stored. If the new version does not start, the old one does again."}
      </p>
      <Field
        label="To PostgreSQL version"
        type="number"
        required
        invalid={!isValid}
        hint={isValid ? undefined : `Give a major version from ${least} up, as a whole number.`}
        value={version}
        onValue={setVersion}
      />
      <Choice label="How" value={way} onValue={setWay} options={WAYS.slice(0, dryRun ? 2 : 3)} />
      <Field label="Image" hint="On Kubernetes: one that holds both versions' programs." {...field("image")} />
      {!dryRun && (
        <Field
          label="What it runs afterwards"
          hint="On Kubernetes: an image of the new version."
          {...field("toImage")}
        />
      )}
      {!dryRun && way !== "plain" && (
        <>
          <Field
            label="PgBouncer"
            hint="HOST:PORT of its admin console, to pause it for the swap."
            {...field("address")}
          />
          {pgbouncer && (
            <Field label="Its Secret" hint="With the keys user and password." required {...field("secretName")} />
          )}
        </>
      )}
      {!dryRun && <ConfirmField name={database.name} {...field("confirm")} />}
    </Dialog>
  );
}
