import type { VNode } from "preact";
import type { BindingView } from "../../../../shared/api/binding-view.ts";
import type { MachineCheckView } from "../../../../shared/api/machine-check-view.ts";
import type { Health } from "../../../../shared/api/views.ts";
import { type Lists, listAll } from "../api.ts";
import { Badge } from "../parts/badge.tsx";
import { Problem } from "../parts/said.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Column, Name, Table } from "../parts/table.tsx";
import { PageTitle } from "../parts/title.tsx";
import { SECOND } from "../time.ts";
import { useResource } from "../use-resource.ts";

type View = BindingView | MachineCheckView;

const WORDS: Record<Health, string> = {
  critical: "Failing",
  warning: "Needs a look",
  unknown: "Pending",
  ok: "Healthy",
};

const STATE: Column<View> = {
  title: "State",
  wide: true,
  cell: ({ health, problem }) => (
    <>
      <Badge tone={health}>{WORDS[health]}</Badge>
      <Problem text={problem} />
    </>
  ),
};

const BINDING_COLUMNS: Column<BindingView>[] = [
  {
    title: "Binding",
    cell: ({ name, namespace, resource }) => <Name name={name}>{`${namespace} · ${resource}`}</Name>,
  },
  STATE,
  {
    title: "Members",
    wide: true,
    cell: ({ members }) =>
      members.map(({ name, health, state }) => (
        <div key={name}>
          <Badge tone={health}>
            {name}: {state}
          </Badge>
        </div>
      )),
  },
];

const CHECK_COLUMNS: Column<MachineCheckView>[] = [
  { title: "Check", cell: ({ name, namespace, cluster }) => <Name name={name}>{`${namespace} · ${cluster}`}</Name> },
  STATE,
  { title: "Healthy machines", cell: ({ healthy, machines }) => `${healthy} of ${machines}` },
  { title: "Remediations allowed", cell: ({ remediationsAllowed }) => remediationsAllowed },
];

export function ClustersPage({ enabledKinds }: { enabledKinds: string[] }): VNode {
  return (
    <>
      <PageTitle title="Clusters" detail="What was sent to member clusters, and the health of machines." />
      {enabledKinds.includes("ResourceBinding") && (
        <Section title="Bindings" kind="ResourceBinding" columns={BINDING_COLUMNS} list="bindings" />
      )}
      {enabledKinds.includes("MachineHealthCheck") && (
        <Section title="Machine checks" kind="MachineHealthCheck" columns={CHECK_COLUMNS} list="machine-checks" />
      )}
      {enabledKinds.length === 0 && (
        <Empty title="Both kinds are off">Name ResourceBinding or MachineHealthCheck in REFLOAT_ENABLED_KINDS.</Empty>
      )}
    </>
  );
}

interface SectionProps<S extends keyof Lists> {
  title: string;
  kind: string;
  columns: Column<Lists[S]>[];
  list: S;
}

function Section<S extends keyof Lists>({ title, kind, columns, list }: SectionProps<S>): VNode {
  const found = useResource(kind, (signal) => listAll(list, signal), { everyMs: 10 * SECOND });
  return (
    <>
      <h2>{title}</h2>
      <Loaded resource={found} what={`the ${title.toLowerCase()}`}>
        {(items) => (
          <Table label={title} columns={columns} items={items} keyOf={({ namespace, name }) => `${namespace}/${name}`}>
            <Empty title={`No ${title.toLowerCase()}`}>
              Refloat sees no {kind} in the namespaces that you may list.
            </Empty>
          </Table>
        )}
      </Loaded>
    </>
  );
}
