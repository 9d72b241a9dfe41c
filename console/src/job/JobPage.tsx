import { useNavigate, useParams } from "react-router";
import { useMe } from "@/access/session";
import { useApi } from "@/api/client";
import { labelOf, t } from "@/i18n";
import { actionsOn } from "@/jobs/actions";
import { hasEnded, type Job, kindLabels } from "@/jobs/job";
import { PageState } from "@/jobs/StateBadge";
import { LogView } from "@/logs/LogView";
import { AddressTabs } from "@/ui/AddressTabs";
import { ActionButton, ActionMenu } from "@/ui/actions";
import { Page } from "@/ui/layout";
import { lazy } from "@/ui/lazy";
import { Loaded } from "@/ui/states";
import { Diagnosis } from "./Diagnosis";
import { JobFileView } from "./JobFileView";
import { Outputs } from "./Outputs";
import { Overview } from "./Overview";
import { StateNotice } from "./StateNotice";

const Metrics = lazy(() => import("./Metrics"));
const ResourceCurves = lazy(() => import("./ResourceCurves"));
const TerminalTab = lazy(() => import("@/terminal/TerminalTab"));

export function JobPage() {
  const { id = "" } = useParams();
  const query = useApi(
    "get",
    "/jobs/{job_id}",
    { params: { path: { job_id: id } } },
    // Saves and the time spent change with no event.
    {
      refetchInterval: ({ state: { data } }) =>
        !!data && (!hasEnded(data.state) || data.publications.some(({ state }) => state === "publishing")) && 4000,
    },
  );
  return <Loaded query={query}>{(job) => <JobView key={job.id} job={job} />}</Loaded>;
}

function JobView({ job }: { job: Job }) {
  const { clone, edit, release, share, delete: remove, ...main } = actionsOn(job, useMe(), useNavigate());
  const actions = (
    <>
      {Object.values(main).map((action) => action && <ActionButton key={action.label} {...action} />)}
      <ActionMenu subject={job.name} actions={[clone, edit, release, share, remove]} />
    </>
  );
  return (
    <Page
      title={job.name}
      parent={{ label: job.project, to: `/projects/${job.project}?kind=${job.kind}` }}
      badge={<PageState state={job.state} />}
      about={`${labelOf(kindLabels(), job.kind)} · ${job.id}`}
      actions={actions}
    >
      <StateNotice job={job} />
      <AddressTabs
        kept="terminal"
        tabs={{
          overview: [t("Overview"), <Overview job={job} />],
          log: [t("Log"), <LogView job={job} />],
          metrics: [t("Metrics"), <Metrics job={job} />],
          resources: [t("Resources"), <ResourceCurves job={job} />],
          outputs: [t("Outputs"), <Outputs job={job} />],
          diagnosis: [t("Diagnosis"), <Diagnosis job={job} />],
          terminal: [t("Terminal"), <TerminalTab job={job} />],
          file: [t("Job file"), <JobFileView job={job} />],
        }}
      />
    </Page>
  );
}
