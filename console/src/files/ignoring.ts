import ignore from "ignore";
import type { LocalFile } from "./chunks";

const RULES = ".gitignore";

/** Leaves out `.git` and what the `.gitignore` files name. As in git, the nearest rule wins. */
export async function withoutIgnored(files: readonly LocalFile[]): Promise<LocalFile[]> {
  const rules = new Map<string, ReturnType<typeof ignore>>();
  for (const { path, content } of files) {
    if (path.split("/").at(-1) === RULES)
      rules.set(path.slice(0, -RULES.length), ignore({ ignorecase: false }).add(await content.text()));
  }
  const nearestFirst = [...rules].sort(([a], [b]) => b.length - a.length);
  const isNamed = (path: string) => {
    const above = nearestFirst.filter(([folder]) => path.startsWith(folder) && path !== folder);
    const verdicts = above.map(([folder, each]) => each.test(path.slice(folder.length)));
    return verdicts.find((verdict) => verdict.ignored || verdict.unignored)?.ignored;
  };
  return files.filter(({ path }) => {
    const parts = path.split("/");
    const folders = parts.slice(1).map((_, depth) => `${parts.slice(0, depth + 1).join("/")}/`);
    return !parts.includes(".git") && ![...folders, path].some(isNamed);
  });
}
