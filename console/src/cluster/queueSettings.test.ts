import { expect, test } from "vitest";
import { changesTo, newQueue } from "./queueSettings";

test("a change names only what differs, and null takes a setting away", () => {
  const before = { description: "Vision", members: ["ann"], lends: true, quota: { gpu: "8", cpu: "64" } };
  expect(changesTo(before, before)).toEqual({});
  expect(changesTo(before, { description: "Vision", lends: false, quota: { gpu: "8", npu: "2" } })).toEqual({
    members: null,
    lends: false,
    quota: { cpu: null, npu: "2" },
  });
});

test("only the switch opens a queue", () => {
  const closed = { everyone: false, members: ["ann"] };
  expect(changesTo(closed, { everyone: false })).toEqual({ members: null });
  expect(changesTo(closed, { everyone: true, members: ["bob"] })).toEqual({ everyone: true, members: null });
  expect(changesTo({ everyone: true, members: null }, { everyone: false, members: null })).toEqual({ everyone: false });
  expect([false, true].map((everyone) => newQueue({ name: "q", everyone }).members)).toEqual([[], null]);
});
