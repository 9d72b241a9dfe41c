import { expect, test } from "vitest";
import type { JobFile } from "@/jobs/job";
import { withoutDefaults, withSecretsMasked } from "./jobFile";

const stored: JobFile = {
  command: "python train.py",
  description: "",
  hyperparameters: { flag: null },
  pretrained: [],
  arguments: { datasets: {}, as_variables: false },
  resources: { cpu: 2, gpu: 0, labels: {} },
  framework: "single",
  stop_grace: "30s",
};

test("defaults are left out", () => {
  expect(withoutDefaults(stored)).toEqual({
    command: "python train.py",
    hyperparameters: { flag: null },
    resources: { cpu: 2 },
  });
});

test("but not those that a model would fill in otherwise", () => {
  expect(withoutDefaults({ ...stored, model: "mlp@2" })).toMatchObject({
    pretrained: [],
    framework: "single",
    resources: { gpu: 0 },
  });
});

test("no secret is shown", () => {
  const spec = { secret_env: { TOKEN: "hunter2" }, environment: { image: "app", password: "hunter2" } };
  expect(JSON.stringify(withSecretsMasked(spec))).not.toContain("hunter2");
});

test("a copy's visibility cannot widen", () => {
  const copy = (visibility: JobFile["visibility"]) => withoutDefaults({ name: "n", visibility });
  expect(copy("queue")).toEqual({ name: "n" });
  expect(copy("everyone")).toEqual({ name: "n", max_visibility: "everyone" });
  expect(copy("private")).toEqual({ name: "n", visibility: "private" });
});
