import { Badge, Box, Group, Paper, Stack, Text, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import { Fragment, type ReactNode } from "react";
import { Link } from "./links";

interface PageProps {
  title: string;
  parent?: { label: string; to: string };
  badge?: ReactNode;
  about?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, parent, badge, about, actions, children }: PageProps) {
  useDocumentTitle(`${title} · Trainshed`);
  return (
    <Stack maw={1500} mx="auto">
      <Group justify="space-between" align="flex-start">
        <Box miw={0} flex="1 1 16rem">
          <Group gap="xs">
            {parent && (
              <Text size="lg" c="dimmed">
                <Link to={parent.to}>{parent.label}</Link> /
              </Text>
            )}
            <Title order={1} style={{ overflowWrap: "anywhere" }}>
              {title}
            </Title>
            {badge}
          </Group>
          {about && (
            <Text c="dimmed" mt={2} style={{ overflowWrap: "anywhere" }}>
              {about}
            </Text>
          )}
        </Box>
        <Group gap="xs">{actions}</Group>
      </Group>
      {children}
    </Stack>
  );
}

export function Section({ title, actions, children }: { title: string; actions?: ReactNode; children: ReactNode }) {
  return (
    <Paper component="section" aria-label={title} p="md" miw={0}>
      <Stack gap="sm">
        <Group justify="space-between" gap="xs">
          <Title order={2} style={{ overflowWrap: "anywhere" }}>
            {title}
          </Title>
          {actions && <Group gap="xs">{actions}</Group>}
        </Group>
        {children}
      </Stack>
    </Paper>
  );
}

/** Those that have no value are left out. */
export function Facts({ facts }: { facts: [string, ReactNode][] }) {
  return (
    <dl className="facts">
      {facts
        .filter(([, value]) => value || value === 0)
        .map(([name, value]) => (
          <Fragment key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
    </dl>
  );
}

export function TwoLines({ first, second }: { first: ReactNode; second: ReactNode }) {
  return (
    <>
      <p className="first-line">{first}</p>
      <p className="second-line">{second}</p>
    </>
  );
}

export function Tags({ tags, wrap }: { tags: readonly string[]; wrap?: "nowrap" }) {
  return (
    <Group gap={4} wrap={wrap}>
      {tags.map((tag) => (
        <Badge key={tag} color="gray" size="sm">
          {tag}
        </Badge>
      ))}
    </Group>
  );
}
