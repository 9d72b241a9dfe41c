import { isMap, withValue } from "@/forms/documents";
import type { JobFile } from "@/jobs/job";

const MASK = "********";
const DEFAULTS: JobFile = {
  processes_per_replica: 1,
  preemptible: false,
  on_preempt: "requeue",
  stop_grace: "30s",
  visibility: "queue",
};
const MODELS_DEFAULTS: JobFile = { layout: "native", framework: "single", resumable: false, pretrained: [] };
const OF_THE_SOURCE = [
  "model",
  "code",
  "command",
  "environment",
  "hyperparameters",
  "datasets",
  "pretrained",
  "arguments",
  "framework",
  "roles",
  "replicas",
];

const isBlank = (value: unknown): boolean =>
  !value || (typeof value === "object" && Object.values(value).every(isBlank));

/** Nobody chose a copy's visibility for its inputs, so it may narrow but never widen. */
function withVisibilityAsLimit(spec: JobFile): JobFile {
  const { visibility, ...rest } = spec;
  return !visibility || visibility === "private" || visibility === "queue"
    ? spec
    : { ...rest, max_visibility: visibility };
}

/** A stored job file has every key. This leaves those that say something, and gives the same job. */
export function withoutDefaults(stored: JobFile): JobFile {
  const spec = withVisibilityAsLimit(stored);
  // With a model, a key that is left out would be filled in again.
  const isKept = (key: string) => !!spec.model && key in MODELS_DEFAULTS;
  const defaults: Record<string, unknown> = { ...DEFAULTS, ...MODELS_DEFAULTS };
  const isEmpty = (key: string, value: unknown) =>
    key === "arguments" ? isBlank(value) : value === "" || (value instanceof Object && !Object.keys(value).length);
  const entries = Object.entries(spec).filter(
    ([key, value]) => isKept(key) || !(isEmpty(key, value) || value === defaults[key]),
  );
  const mayGo = (value: unknown) => isBlank(value) && (value !== 0 || !(spec.model || spec.resources?.flavor));
  const resources = Object.entries(spec.resources ?? {}).filter(([, value]) => !mayGo(value));
  return withValue(
    Object.fromEntries(entries),
    "resources",
    resources.length ? Object.fromEntries(resources) : undefined,
  ) as JobFile;
}

export function withSecretsMasked(spec: JobFile): JobFile {
  const paths = Object.keys(spec.secret_env ?? {}).map((name) => ["secret_env", name]);
  if (isMap(spec.environment) && "password" in spec.environment) paths.push(["environment", "password"]);
  return paths.reduce((masked, path) => withValue(masked, path, MASK) as JobFile, spec);
}

/** The keys that go with the model or the code, and the rest. */
export function splitBySource(spec: JobFile): [JobFile, JobFile] {
  const part = (isOwn: boolean) => Object.entries(spec).filter(([key]) => OF_THE_SOURCE.includes(key) === isOwn);
  return [Object.fromEntries(part(true)), Object.fromEntries(part(false))];
}

/** What a model supplies, or checks, goes when the model does. */
export function withModel(spec: JobFile, model: string | undefined): JobFile {
  return withValue(splitBySource(spec)[1], "model", model) ?? {};
}

export function canRun({ model, command, roles }: JobFile): boolean {
  return !!(model || command || Object.values(roles ?? {}).some((role) => role?.command));
}
