import { expect, test } from "vitest";
import { CHUNK_BYTES, checksumOf, cut, framed, inManifestOrder } from "./chunks";
import { withoutIgnored } from "./ignoring";

const filesOf = (texts: Record<string, string>) =>
  Object.entries(texts).map(([path, text]) => ({ path, content: new Blob([text]) }));

test("a manifest goes folder by folder, and by code point", () => {
  const paths = ["a/b", "a.txt", "b", "～", "😀"];
  const files = paths.toReversed().map((path) => ({ path, content: new Blob() }));
  expect(inManifestOrder(files).map((file) => file.path)).toEqual(paths);
});

test("an empty file has no chunk, and the last chunk is the rest", () => {
  expect(cut(new Blob())).toEqual([]);
  expect(cut(new Blob([new Uint8Array(CHUNK_BYTES + 1)])).map((chunk) => chunk.size)).toEqual([CHUNK_BYTES, 1]);
});

test("a chunk travels after its checksum and length", async () => {
  const chunk = new Blob(["abc"]);
  const frame = new Uint8Array(await framed(await checksumOf(chunk), chunk).arrayBuffer());
  expect([...frame.slice(0, 2), ...frame.slice(32)]).toEqual([0xba, 0x78, 0, 0, 0, 3, 97, 98, 99]);
});

test("code leaves out what git would", async () => {
  const kept = {
    ".gitignore": "*.pt\n/data/\n",
    "a/.gitignore": "!small.pt",
    "a/small.pt": "",
    "a/data/x": "",
    "train.py": "",
  };
  const ignored = { ".git/HEAD": "", "big.pt": "", "a/big.pt": "", "data/.gitignore": "!x", "data/x": "" };
  expect((await withoutIgnored(filesOf({ ...kept, ...ignored }))).map((file) => file.path)).toEqual(Object.keys(kept));
});
