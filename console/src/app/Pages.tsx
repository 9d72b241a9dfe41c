import { Compass } from "lucide-react";
import { Route, Routes } from "react-router";
import { AuditPage } from "@/access/AuditPage";
import { KeysPage } from "@/access/KeysPage";
import { LoginPage } from "@/access/LoginPage";
import { RequireLogin } from "@/access/session";
import { UserPage } from "@/access/UserPage";
import { UsersPage } from "@/access/UsersPage";
import { FlavorsPage } from "@/cluster/FlavorsPage";
import { NodesPage } from "@/cluster/NodesPage";
import { QueuePage } from "@/cluster/QueuePage";
import { QueuesPage } from "@/cluster/QueuesPage";
import { DatasetPage } from "@/datasets/DatasetPage";
import { DatasetsPage } from "@/datasets/DatasetsPage";
import { EnvironmentsPage } from "@/environments/EnvironmentsPage";
import { t } from "@/i18n";
import { JobPage } from "@/job/JobPage";
import { JobsPage } from "@/jobs/JobsPage";
import { ModelPage } from "@/models/ModelPage";
import { ModelsPage } from "@/models/ModelsPage";
import { NewJobPage } from "@/new-job/NewJobPage";
import { OverviewPage } from "@/overview/OverviewPage";
import { PipelinesPage } from "@/pipelines/PipelinesPage";
import { ProjectPage } from "@/projects/ProjectPage";
import { ProjectsPage } from "@/projects/ProjectsPage";
import { SchedulePage } from "@/schedules/SchedulePage";
import { SchedulesPage } from "@/schedules/SchedulesPage";
import { StoragesPage } from "@/storages/StoragesPage";
import { SubscriptionsPage } from "@/subscriptions/SubscriptionsPage";
import { SweepsPage } from "@/sweeps/SweepsPage";
import { lazy } from "@/ui/lazy";
import { Link } from "@/ui/links";
import { Empty } from "@/ui/states";
import { EditorPage } from "@/workspaces/EditorPage";
import { WorkspacesPage } from "@/workspaces/WorkspacesPage";
import { Shell } from "./Shell";

const ComparePage = lazy(() => import("@/compare/ComparePage"));
const PipelinePage = lazy(() => import("@/pipelines/PipelinePage"));
const SweepPage = lazy(() => import("@/sweeps/SweepPage"));
const UsagePage = lazy(() => import("@/usage/UsagePage"));

export function Pages() {
  const notFound = (
    <Empty icon={Compass} title={t("There is no such page")} action={<Link to="/">{t("Overview")}</Link>} />
  );
  return (
    <Routes>
      <Route path="login" element={<LoginPage />} />
      <Route
        element={
          <RequireLogin>
            <Shell />
          </RequireLogin>
        }
      >
        <Route index element={<OverviewPage />} />
        <Route path="projects" element={<ProjectsPage />} />
        <Route path="projects/:name" element={<ProjectPage />} />
        <Route path="jobs" element={<JobsPage />} />
        <Route path="jobs/new" element={<NewJobPage />} />
        <Route path="jobs/:id" element={<JobPage />} />
        <Route path="sweeps" element={<SweepsPage />} />
        <Route path="sweeps/:id" element={<SweepPage />} />
        <Route path="pipelines" element={<PipelinesPage />} />
        <Route path="pipelines/:id" element={<PipelinePage />} />
        <Route path="schedules" element={<SchedulesPage />} />
        <Route path="schedules/:id" element={<SchedulePage />} />
        <Route path="workspaces" element={<WorkspacesPage />} />
        <Route path="workspaces/:name/jupyter" element={<EditorPage editor="jupyter" />} />
        <Route path="workspaces/:name/vscode" element={<EditorPage editor="vscode" />} />
        <Route path="compare" element={<ComparePage />} />
        <Route path="models" element={<ModelsPage />} />
        <Route path="models/:name" element={<ModelPage />} />
        <Route path="datasets" element={<DatasetsPage />} />
        <Route path="datasets/:name" element={<DatasetPage />} />
        <Route path="environments" element={<EnvironmentsPage />} />
        <Route path="storages" element={<StoragesPage />} />
        <Route path="flavors" element={<FlavorsPage />} />
        <Route path="cluster" element={<NodesPage />} />
        <Route path="queues" element={<QueuesPage />} />
        <Route path="queues/:name" element={<QueuePage />} />
        <Route path="usage" element={<UsagePage />} />
        <Route path="keys" element={<KeysPage />} />
        <Route path="subscriptions" element={<SubscriptionsPage />} />
        <Route path="users" element={<UsersPage />} />
        <Route path="users/:name" element={<UserPage />} />
        <Route path="audit" element={<AuditPage />} />
        <Route path="*" element={notFound} />
      </Route>
    </Routes>
  );
}
