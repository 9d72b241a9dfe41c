import { usePages } from "@/api/lists";
import { FileList } from "@/files/FileList";
import { t } from "@/i18n";
import { formatTime } from "@/i18n/format";
import { hasEnded, type Job, pathOf } from "@/jobs/job";

export function Outputs({ job }: { job: Job }) {
  const query = usePages("/jobs/{job_id}/outputs/files", pathOf(job), {
    refetchInterval: !hasEnded(job.state) && 10_000,
  });
  return (
    <FileList
      artifactPath={`/jobs/${job.id}/outputs`}
      query={query}
      about={job.saved_at ? t("Saved {{time}}", { time: formatTime(job.saved_at) }) : ""}
      emptyHint={t("What the job writes to `/output` appears here once it is saved.")}
    />
  );
}
