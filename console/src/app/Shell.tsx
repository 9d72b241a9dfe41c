import { AppShell, Burger, Button, Group, Text } from "@mantine/core";
import { useDisclosure, useHotkeys } from "@mantine/hooks";
import { modals } from "@mantine/modals";
import { Plus } from "lucide-react";
import { useEffect, useRef } from "react";
import { Link, Outlet, useLocation, useNavigate } from "react-router";
import { AccountMenu } from "@/access/AccountMenu";
import { useLiveUpdates } from "@/api/liveUpdates";
import { NodeFaults } from "@/cluster/NodeFaults";
import { t } from "@/i18n";
import { ErrorBoundary } from "@/ui/ErrorBoundary";
import logo from "./logo.svg";
import { Navigation } from "./Navigation";
import { Preferences } from "./Preferences";

export function Shell() {
  const [menuIsOpen, menu] = useDisclosure();
  const { pathname } = useLocation();
  const navigate = useNavigate();
  const main = useRef<HTMLElement>(null);
  const shownPath = useRef(pathname);
  useLiveUpdates();
  useHotkeys([
    ["/", () => document.querySelector<HTMLElement>("main input[type=search]")?.focus()],
    ["alt+KeyN", () => navigate("/jobs/new"), { usePhysicalKeys: true }],
  ]);
  useEffect(() => {
    if (shownPath.current === pathname) return;
    shownPath.current = pathname;
    menu.close();
    modals.closeAll();
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true }); // so that the keyboard goes on in the new page
  }, [pathname, menu.close]);

  const navbar = { width: 208, breakpoint: "sm", collapsed: { mobile: !menuIsOpen } };
  return (
    <AppShell header={{ height: 52 }} navbar={navbar} padding="lg">
      <a className="skip-link" href="#main">
        {t("Skip to the content")}
      </a>
      <AppShell.Header>
        <Group h="100%" px="md" gap="xs" wrap="nowrap">
          <Burger opened={menuIsOpen} onClick={menu.toggle} hiddenFrom="sm" size="sm" aria-label={t("Menu")} />
          <img src={logo} alt="" width={26} height={26} />
          <Text fw={650} size="lg" mr="auto">
            Trainshed
          </Text>
          <Preferences />
          <AccountMenu />
        </Group>
      </AppShell.Header>
      <AppShell.Navbar p="xs" style={{ overflowY: "auto" }}>
        <Button component={Link} to="/jobs/new" variant="default" leftSection={<Plus size={16} />} mb="xs" flex="none">
          {t("New job")}
        </Button>
        <Navigation />
      </AppShell.Navbar>
      <AppShell.Main id="main" ref={main} tabIndex={-1}>
        <ErrorBoundary key={pathname}>
          <NodeFaults />
          <Outlet />
        </ErrorBoundary>
      </AppShell.Main>
    </AppShell>
  );
}
