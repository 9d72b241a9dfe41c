import { Alert, Button, Group, Paper, Stack, Text } from "@mantine/core";
import { useClipboard } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ChartLine, ChartSpline, Link2, ListChecks } from "lucide-react";
import { type Api, api, bodyOf } from "@/api/client";
import { statusOf } from "@/api/problems";
import { colorAt } from "@/charts/colors";
import { MetricCurves } from "@/charts/MetricCurves";
import { t } from "@/i18n";
import { hasEnded } from "@/jobs/job";
import { openViewers } from "@/jobs/viewers";
import { AddressTabs } from "@/ui/AddressTabs";
import { ActionButton } from "@/ui/actions";
import { useAddress } from "@/ui/address";
import { Page } from "@/ui/layout";
import { Empty, Loaded } from "@/ui/states";
import { comparisonOf } from "./comparison";
import { Differences } from "./Differences";
import { ParallelCoordinates } from "./ParallelCoordinates";
import { openRunPicker } from "./RunPicker";
import { RunTable } from "./RunTable";

const MOST_RUNS = 10_000; // as the API has it

export default function ComparePage() {
  const address = useAddress();
  const clipboard = useClipboard();
  const jobs = [...new Set(address.all("job"))];
  const query = useQuery({
    queryKey: ["post", "/runs/query", jobs],
    queryFn: ({ signal }) => runsOf(jobs, signal),
    enabled: jobs.length > 0,
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => !!state.data && isLive(state.data.page) && 5000,
  });
  const pick = {
    label: t("Pick runs"),
    icon: ListChecks,
    run: () => openRunPicker(jobs, (job) => address.set({ job })),
  };
  if (!jobs.length) {
    const hint = t("Pick some, to see how they differ and how their curves compare.");
    return (
      <Page title={t("Comparison")}>
        <Empty
          icon={ChartLine}
          title={t("No runs picked")}
          hint={hint}
          action={<ActionButton {...pick} variant="filled" />}
        />
      </Page>
    );
  }
  const actions = (
    <>
      <ActionButton {...pick} />
      <ActionButton label={t("Open a viewer")} icon={ChartSpline} run={() => openViewers(query.data?.found ?? jobs)} />
      {isSecureContext && (
        <ActionButton
          label={clipboard.copied ? t("Copied") : t("Copy the link")}
          icon={Link2}
          run={() => clipboard.copy(location.href)}
        />
      )}
    </>
  );
  return (
    <Page title={t("Comparison")} actions={actions}>
      <Loaded query={query}>
        {({ page, found, missing }) => (
          <>
            {missing.length > 0 && (
              <Alert color="yellow" p="xs">
                <Group justify="space-between">
                  {t("Left out, as deleted or hidden from you: {{names}}", { names: missing.join(", ") })}
                  <Button size="compact-sm" variant="default" onClick={() => address.set({ job: found })}>
                    {t("Unpick")}
                  </Button>
                </Group>
              </Alert>
            )}
            {page && <Comparison page={page} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}

/** The API refuses a query that names a missing job, but a link that was shared should outlive one of its jobs. */
async function runsOf(jobs: string[], signal: AbortSignal) {
  const ask = (jobs: string[]) => bodyOf(api.POST("/runs/query", { body: { jobs, limit: MOST_RUNS }, signal }));
  const unlessMissing = (error: unknown) => (statusOf(error) === 404 ? undefined : Promise.reject(error));
  const page = await ask(jobs).catch(unlessMissing);
  if (page) return { page, found: jobs, missing: [] };
  const replies = await Promise.all(
    jobs.map((job_id) => api.GET("/jobs/{job_id}", { params: { path: { job_id } }, signal }).catch(unlessMissing)),
  );
  const found = jobs.filter((_, place) => replies[place]);
  return {
    page: found.length ? await ask(found) : undefined,
    found,
    missing: jobs.filter((id) => !found.includes(id)),
  };
}

function isLive(page?: Api["RunPage"]): boolean {
  return !!page?.items.some((run) => !hasEnded(run.state));
}

function Comparison({ page }: { page: Api["RunPage"] }) {
  const { get } = useAddress();
  const comparison = comparisonOf(page, { of: get("of"), withEqual: get("columns") === "all" });
  const rows = new Map(comparison.rows.map((row) => [row.run.id, row]));
  const lookOf = ({ run, job_name }: Api["Curve"]) => rows.get(run) ?? { name: job_name, color: colorAt(9) };
  return (
    <Stack>
      {page.total > page.items.length && (
        <Text c="dimmed">{t("Only the first {{most}} runs are compared.", { most: page.items.length })}</Text>
      )}
      <RunTable comparison={comparison} />
      <AddressTabs
        tabs={{
          curves: [t("Curves"), <MetricCurves runs={page.items} isLive={isLive(page)} lookOf={lookOf} />],
          parallel: [
            t("Parallel coordinates"),
            <Paper p="md">
              <ParallelCoordinates {...comparison} />
            </Paper>,
          ],
          differences: [t("Code, data and environment"), <Differences rows={comparison.rows} />],
        }}
      />
    </Stack>
  );
}
