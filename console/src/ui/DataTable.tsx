import { Paper, Table, VisuallyHidden } from "@mantine/core";
import { useVirtualizer } from "@tanstack/react-virtual";
import { memo, type ReactNode, useEffect, useState } from "react";
import { t } from "@/i18n";
import { Loaded, type Result } from "./states";

export interface Column<Row> {
  /** Without one, it is the column of actions. */
  title?: ReactNode;
  cell: (row: Row) => ReactNode;
  /** Without one, it shares what is left. */
  width?: number;
  align?: "right";
}

interface TableProps<Row> {
  label: string;
  columns: (Column<Row> | false | undefined)[];
  keyOf: (row: Row) => string | number;
  rowHeight?: number;
  maxHeight?: number | string;
}

const LEAST_WIDTH = 170;
const ROWS_AHEAD = 40;

type Rows<Row> = { rows: readonly Row[]; onNearEnd?: () => void };

/** Draws only the rows in view, so its length does not matter. */
export function DataTable<Row>(props: TableProps<Row> & Rows<Row>) {
  const { label, rows, maxHeight = "max(20rem, 100vh - 240px)" } = props;
  const columns = props.columns.filter((column) => !!column);
  const [scroller, setScroller] = useState<HTMLDivElement | null>(null);
  const width = columns.reduce((sum, column) => sum + (column.width ?? LEAST_WIDTH), 0);
  return (
    <Paper ref={setScroller} mah={maxHeight} style={{ overflow: "auto", overflowAnchor: "none" }}>
      <Table
        className="fixed-table"
        miw={width}
        aria-label={label}
        aria-rowcount={rows.length + 1}
        stickyHeader
        verticalSpacing={0}
        horizontalSpacing="sm"
      >
        <Table.Thead>
          <Table.Tr h={38}>
            {columns.map((column, place) => (
              <Table.Th key={place} w={column.width} ta={column.align}>
                {column.title ?? <VisuallyHidden>{t("Actions")}</VisuallyHidden>}
              </Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Body {...props} columns={columns} scroller={scroller} />
      </Table>
    </Paper>
  );
}

/** Scrolling draws only this again, and of it only the rows that come into view. */
function Body<Row>(
  props: Omit<TableProps<Row>, "columns"> & Rows<Row> & { columns: Column<Row>[]; scroller: HTMLElement | null },
) {
  const { rows, columns, keyOf, onNearEnd, scroller, rowHeight = 44 } = props;
  const list = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller,
    estimateSize: () => rowHeight,
    overscan: 6,
  });
  const shown = list.getVirtualItems();
  const isNearEnd = (shown.at(-1)?.index ?? 0) >= rows.length - ROWS_AHEAD;
  useEffect(() => {
    if (isNearEnd) onNearEnd?.();
  }, [isNearEnd, onNearEnd]);
  return (
    <Table.Tbody>
      <Gap height={shown[0]?.start ?? 0} />
      {shown.map(({ index }) => {
        const row = rows[index] as Row;
        return <StillLine key={keyOf(row)} row={row} index={index} columns={columns} height={rowHeight} />;
      })}
      <Gap height={list.getTotalSize() - (shown.at(-1)?.end ?? 0)} />
    </Table.Tbody>
  );
}

/** It is made of plain elements, since several rows may come into view in one frame. */
function Line<Row>({
  row,
  index,
  columns,
  height,
}: {
  row: Row;
  index: number;
  columns: Column<Row>[];
  height: number;
}) {
  return (
    <tr className="fixed-row" style={{ height }} aria-rowindex={index + 2}>
      {columns.map((column, place) => (
        <td key={place} data-align={column.title ? column.align : "right"}>
          {column.cell(row)}
        </td>
      ))}
    </tr>
  );
}

const StillLine = memo(Line) as typeof Line;

function Gap({ height }: { height: number }) {
  return height > 0 && <tr aria-hidden style={{ height }} />;
}

export interface Listing<Row> extends Result<Row[]> {
  isFetching: boolean;
  hasNextPage?: boolean;
  fetchNextPage?: () => unknown;
}

/** A list from the API, in each of its states. */
export function ListTable<Row>({
  query,
  empty,
  ...table
}: TableProps<Row> & { query: Listing<Row>; empty: ReactNode }) {
  const more = query.hasNextPage && !query.isFetching && !query.error ? query.fetchNextPage : undefined;
  return (
    <Loaded query={query}>
      {(rows) => (rows.length ? <DataTable {...table} rows={rows} onNearEnd={more} /> : empty)}
    </Loaded>
  );
}
