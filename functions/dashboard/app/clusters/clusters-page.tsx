import type { VNode } from "preact";
import type { BindingView } from "../../../../shared/api/binding-view.ts";
import type { MachineCheckView } from "../../../../shared/api/machine-check-view.ts";
import type { Health } from "../../../../shared/api/views.ts";
import { listBindings, listMachineChecks } from "../api.ts";
import { Badge } from "../parts/badge.tsx";
import { Said } from "../parts/said.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Column, Table } from "../parts/table.tsx";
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
      {problem && (
        <small>
          <Said>{problem}</Said>
        </small>
      )}
    </>
  ),
};

const BINDING_COLUMNS: Column<BindingView>[] = [
  { title: "Binding", cell: (binding) => <Name view={binding} detail={binding.resource} /> },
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
  { title: "Check", cell: (check) => <Name view={check} detail={check.cluster} /> },
  STATE,
  { title: "Healthy machines", cell: ({ healthy, machines }) => `${healthy} of ${machines}` },
  { title: "Remediations allowed", cell: ({ remediationsAllowed }) => remediationsAllowed },
];

export function ClustersPage({ enabledKinds }: { enabledKinds: string[] }): VNode {
  return (
    <>
      <PageTitle title="Clusters" detail="What was sent to member clusters, and the health of machines." />
      {enabledKinds.includes("ResourceBinding") && (
        <Section title="Bindings" kind="ResourceBinding" columns={BINDING_COLUMNS} load={listBindings} />
      )}
      {enabledKinds.includes("MachineHealthCheck") && (
        <Section title="Machine checks" kind="MachineHealthCheck" columns={CHECK_COLUMNS} load={listMachineChecks} />
      )}
      {enabledKinds.length === 0 && (
        <Empty title="Both kinds are off">Name ResourceBinding or MachineHealthCheck in REFLOAT_ENABLED_KINDS.</Empty>
      )}
    </>
  );
}

interface SectionProps<T> {
  title: string;
  kind: string;
  columns: Column<T>[];
  load(signal: AbortSignal): Promise<T[]>;
}

function Section<T extends View>({ title, kind, columns, load }: SectionProps<T>): VNode {
  const list = useResource(kind, load, { everyMs: 10 * SECOND });
  return (
    <>
      <h2>{title}</h2>
      <Loaded resource={list} what={`the ${title.toLowerCase()}`}>
        {(items) =>
          items.length > 0 ? (
            <Table
              label={title}
              columns={columns}
              items={items}
              keyOf={({ namespace, name }) => `${namespace}/${name}`}
            />
          ) : (
            <Empty title={`No ${title.toLowerCase()}`}>
              Refloat sees no {kind} in the namespaces that you may list.
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}

function Name({ view, detail }: { view: View; detail: string }): VNode {
  return (
    <>
      <span class="name">{view.name}</span>
      <small>
        {view.namespace} · {detail}
      </small>
    </>
  );
}
