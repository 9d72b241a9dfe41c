import { Button, Group, Highlight, Paper, Text } from "@mantine/core";
import { useVirtualizer } from "@tanstack/react-virtual";
import { ScrollText } from "lucide-react";
import { useLayoutEffect, useMemo, useRef, useState } from "react";
import { t } from "@/i18n";
import { Empty, Loaded, Loading, NoMatch } from "@/ui/states";
import { type Line, plainText } from "./excerpt";
import classes from "./log.module.css";
import { type LogSource, useExcerpt } from "./useExcerpt";

const LINE_HEIGHT = 20;
const AHEAD = 200 * LINE_HEIGHT;

type Shown = Record<"times" | "replicas" | "attempts", boolean>;

export function LogLines({ source, isLive, shown }: { source: LogSource; isLive: boolean; shown: Shown }) {
  const scroller = useRef<HTMLDivElement>(null);
  const [near, setNear] = useState({ earlier: false, later: false });
  const log = useExcerpt(source, { ...near, isLive });
  const lines = useMemo(() => log.data?.chunks.flatMap((chunk) => chunk.lines) ?? [], [log.data]);
  const list = useVirtualizer({
    count: lines.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => LINE_HEIGHT,
    overscan: 25,
  });
  const view = useRef({ offset: 0, top: 0, sticksToEnd: source.from === "end" });

  const measure = () => {
    const { scrollTop = 0, scrollHeight = 0, clientHeight = 0 } = scroller.current ?? {};
    const below = scrollHeight - clientHeight - scrollTop;
    const [earlier, later] = [scrollTop < AHEAD, below < AHEAD];
    setNear((before) => (before.earlier === earlier && before.later === later ? before : { earlier, later }));
    return { scrollTop, below };
  };
  const scrolled = () => {
    const { scrollTop, below } = measure();
    if (scrollTop !== view.current.top)
      Object.assign(view.current, { top: scrollTop, sticksToEnd: below < LINE_HEIGHT && !log.data?.hasLater });
  };
  useLayoutEffect(() => {
    const { offset, top, sticksToEnd } = view.current;
    const moved = (log.data?.offset ?? 0) - offset;
    if (scroller.current && (sticksToEnd || moved))
      scroller.current.scrollTop = sticksToEnd ? scroller.current.scrollHeight : top - moved * LINE_HEIGHT;
    view.current = { offset: offset + moved, top: measure().scrollTop, sticksToEnd };
  }, [log.data]);

  if (!lines.length)
    return (
      <Loaded query={log}>{() => (log.isFetching ? <Loading /> : <NoLines source={source} isLive={isLive} />)}</Loaded>
    );
  const rows = list.getVirtualItems();
  return (
    <div>
      <Paper
        ref={scroller}
        className={classes.log}
        role="log"
        aria-live="off"
        aria-label={t("Log")}
        tabIndex={0}
        onScroll={scrolled}
      >
        <div style={{ height: list.getTotalSize(), paddingTop: rows[0]?.start }}>
          {rows.map(({ index }) => (
            <Row
              key={index + (log.data?.offset ?? 0)}
              line={lines[index] as Line}
              shown={shown}
              search={source.filters.search}
            />
          ))}
        </div>
      </Paper>
      <Group justify="flex-end" gap="xs" mt={4} mih={20}>
        <Text size="xs" c="dimmed">
          {log.error?.message ?? (log.isFetching ? t("Loading") : log.isFollowing && t("Live"))}
        </Text>
        {log.error && (
          <Button size="compact-xs" onClick={log.refetch}>
            {t("Try again")}
          </Button>
        )}
      </Group>
    </div>
  );
}

function NoLines({ source, isLive }: { source: LogSource; isLive: boolean }) {
  if (source.filters.search) return <NoMatch />;
  return <Empty icon={ScrollText} title={isLive ? t("Nothing printed yet") : t("The job printed nothing")} />;
}

function Row({ line, shown, search }: { line: Line; shown: Shown; search?: string }) {
  // Sweden writes dates as ISO does, which keeps the column even.
  const origin = [
    shown.times && new Date(line.time).toLocaleString("sv"),
    shown.attempts && `#${line.attempt}`,
    shown.replicas && line.replica,
  ].filter(Boolean);
  return (
    <div className={classes.line} data-begins-attempt={line.mark ? line.attempt : undefined}>
      {origin.length > 0 && <span className={classes.origin}>{origin.join(" ")}</span>}
      {search ? (
        <Highlight span inherit highlight={search}>
          {plainText(line)}
        </Highlight>
      ) : (
        plainText(line)
      )}
    </div>
  );
}
