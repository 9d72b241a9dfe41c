import type { Api } from "@/api/client";
import { colorAt } from "@/charts/colors";

export type Cell = string | number | boolean | null | undefined;

export interface Row {
  run: Api["Run"];
  name: string;
  color: string;
}

export interface Dimension {
  /** As the API's short forms write it: `lr`, or `min(loss)`. */
  key: string;
  name: string;
  isMetric: boolean;
  cellOf: (row: Row) => Cell;
}

export interface Comparison {
  rows: Row[];
  dimensions: Dimension[];
}

export const SUMMARIES = ["last", "min", "max"] as const;

export function comparisonOf(
  { items, differing }: Api["RunPage"],
  choice: { of?: string; withEqual: boolean },
): Comparison {
  const of = SUMMARIES.find((each) => each === choice.of) ?? "last";
  const keysIn = (part: "hyperparameters" | "metrics") =>
    [...new Set(items.flatMap((run) => Object.keys(run[part])))].sort();
  const uses = new Map<string, number>();
  for (const { job_name } of items) uses.set(job_name, (uses.get(job_name) ?? 0) + 1);
  const isAmbiguous = (run: Api["Run"]) => uses.get(run.job_name) !== 1;
  // An id ends with five letters of the job's own, and then the replica and number of a run that needs them.
  const nameOf = (run: Api["Run"]) =>
    isAmbiguous(run) ? `${run.job_name} · ${run.id.slice(run.job_id.length - 5)}` : run.job_name;
  const hyperparameters = choice.withEqual || items.length === 1 ? keysIn("hyperparameters") : differing;
  return {
    rows: items.map((run, place) => ({ run, name: nameOf(run), color: colorAt(place) })),
    dimensions: [
      ...hyperparameters.map((name) => ({
        key: name,
        name,
        isMetric: false,
        cellOf: ({ run }: Row) => run.hyperparameters[name],
      })),
      ...keysIn("metrics").map((name) => ({
        key: `${of}(${name})`,
        name,
        isMetric: true,
        cellOf: ({ run }: Row) => run.metrics[name]?.[of],
      })),
    ],
  };
}

/** A job's hyperparameters are text, such as `1e-3`. */
export function asNumber(cell: Cell): number {
  return typeof cell === "number" || (typeof cell === "string" && cell.trim()) ? Number(cell) : Number.NaN;
}

export function isMissing(cell: Cell): boolean {
  return cell === null || cell === undefined || cell === "NaN";
}

/** Runs that lack the value come last either way. */
export function sortedBy(rows: Row[], { cellOf }: Dimension, isDescending: boolean): Row[] {
  return rows.toSorted((first, second) => {
    const [a, b] = [cellOf(first), cellOf(second)];
    if (isMissing(a) || isMissing(b)) return Number(isMissing(a)) - Number(isMissing(b));
    const order = asNumber(a) - asNumber(b);
    return (Number.isNaN(order) ? String(a).localeCompare(String(b)) : order) * (isDescending ? -1 : 1);
  });
}

export function scaleOf(cells: Cell[]): "category" | "log" | "value" {
  const numbers = cells.filter((cell) => !isMissing(cell)).map(asNumber);
  if (numbers.some((number) => !Number.isFinite(number))) return "category";
  const [least, most] = [Math.min(...numbers), Math.max(...numbers)];
  return least > 0 && most / least >= 100 ? "log" : "value";
}
