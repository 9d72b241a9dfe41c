import { Alert, Button, Code, Loader, Stack, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { api, bodyOf } from "@/api/client";
import { YamlField } from "@/forms/YamlField";
import { t } from "@/i18n";
import { Explanation } from "@/jobs/Explanation";
import type { JobFile } from "@/jobs/job";
import { Section } from "@/ui/layout";
import { Prose } from "@/ui/Prose";
import { Refusal } from "@/ui/states";
import { canRun } from "./jobFile";

export function useDryRun(jobFile: JobFile) {
  const [body] = useDebouncedValue(jobFile, 500);
  return useQuery({
    queryKey: ["post", "dry-run", body],
    queryFn: ({ signal }) => bodyOf(api.POST("/jobs/dry-run", { body, signal })),
    enabled: canRun(body),
    placeholderData: canRun(body) ? keepPreviousData : undefined,
    refetchInterval: 30_000,
    gcTime: 0,
  });
}

interface PreviewProps {
  dryRun: ReturnType<typeof useDryRun>;
  refusal: Error | null;
  isSubmitting: boolean;
}

export function Preview({ dryRun: { data, error, isFetching }, refusal, isSubmitting }: PreviewProps) {
  return (
    <Stack pos="sticky" top={72}>
      <Section title={t("Before you submit")} actions={isFetching && <Loader size="xs" />}>
        <Refusal error={refusal} />
        {!refusal && error && (
          <Text c="dimmed">
            <Prose text={error.message} />
          </Text>
        )}
        {!data && !error && (
          <Text c="dimmed">{t("Choose a model or give a command, to see when the job would start.")}</Text>
        )}
        {data && !error && (
          <>
            <Explanation explanation={data.explanation} />
            {data.notices?.map((notice) => (
              <Alert key={notice} p="xs">
                <Prose text={notice} />
              </Alert>
            ))}
            <Code block mah={140} style={{ whiteSpace: "pre-wrap" }}>
              {data.command}
            </Code>
          </>
        )}
        <Button type="submit" loading={isSubmitting}>
          {t("Submit")}
        </Button>
      </Section>
      <Section title={t("The same job as YAML")}>
        <YamlField label={t("Job file")} maxRows={18} />
        <Text size="xs" c="dimmed">
          <Prose text={t("Edit it here, or save it for `trainshed job submit`.")} />
        </Text>
      </Section>
    </Stack>
  );
}
