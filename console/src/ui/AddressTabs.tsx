import { Tabs } from "@mantine/core";
import { type ReactNode, useState } from "react";
import { useAddress } from "./address";

interface AddressTabsProps {
  /** Labels and contents by the name that a tab has in the address. */
  tabs: Record<string, [string, ReactNode]>;
  /** The tab that, once opened, goes on working behind the others. */
  kept?: string;
}

export function AddressTabs({ tabs, kept }: AddressTabsProps) {
  const address = useAddress();
  const names = Object.keys(tabs);
  const entries = Object.entries(tabs);
  const shown = names.find((name) => name === address.get("tab")) ?? names[0];
  const [hasOpenedKept, setHasOpenedKept] = useState(false);
  if (shown === kept && !hasOpenedKept) setHasOpenedKept(true);
  return (
    <Tabs value={shown} onChange={(tab) => address.set({ tab })} keepMountedMode="display-none">
      <Tabs.List mb="md">
        {entries.map(([name, [label]]) => (
          <Tabs.Tab key={name} value={name}>
            {label}
          </Tabs.Tab>
        ))}
      </Tabs.List>
      {entries.map(([name, [, content]]) => (
        <Tabs.Panel key={name} value={name} keepMounted={name === kept && hasOpenedKept}>
          {content}
        </Tabs.Panel>
      ))}
    </Tabs>
  );
}
