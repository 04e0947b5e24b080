import type { VNode } from "preact";
import { PageTitle } from "../parts/title.tsx";
import { OperationList } from "./operation-list.tsx";

export function OperationsPage(): VNode {
  return (
    <>
      <PageTitle title="Operations" detail="Backups, restores, drills and upgrades. Those under way come first." />
      <OperationList />
    </>
  );
}
