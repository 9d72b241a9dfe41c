import { Select } from "@mantine/core";
import { ClipboardCheck, Play } from "lucide-react";
import { useNavigate, useParams } from "react-router";
import { VisibilityBadge } from "@/access/VisibilityField";
import { may } from "@/api/allowed";
import { type Api, useApi } from "@/api/client";
import { useAll, usePages } from "@/api/lists";
import { FileList } from "@/files/FileList";
import { t } from "@/i18n";
import { AddressTabs } from "@/ui/AddressTabs";
import { ActionButton, ActionMenu } from "@/ui/actions";
import { useAddress } from "@/ui/address";
import { Page, Tags } from "@/ui/layout";
import { lazy } from "@/ui/lazy";
import { Loaded } from "@/ui/states";
import { actionsOnModel } from "./actions";
import { Configurations } from "./Configurations";
import { pathOf } from "./configuration";
import { Versions } from "./Versions";

const Lineage = lazy(() => import("./Lineage"));

export function ModelPage() {
  const { name = "" } = useParams();
  const model = useApi("get", "/models/{name}", { params: { path: { name } } });
  return <Loaded query={model}>{(loaded) => <ModelView model={loaded} />}</Loaded>;
}

function ModelView({ model }: { model: Api["Model"] }) {
  const [address, navigate, mayChange] = [useAddress(), useNavigate(), may(model, "change_model")];
  const { name } = model;
  const versions = useAll("/models/{name}/versions", { path: { name } });
  const query = useApi("get", "/models/{name}/versions/{version}", {
    params: { path: { name, version: address.get("version") ?? "latest" } },
  });
  const version = query.data;
  const start = (kind: string) => () => navigate(`/jobs/new?model=${name}@${version?.version}&kind=${kind}`);
  const options = versions.data?.map((each) => ({
    value: String(each.version),
    label: [`@${each.version}`, ...each.aliases].join(" "),
  }));
  const actions = (
    <>
      <Select
        w={130}
        aria-label={t("Version")}
        data={options}
        value={String(version?.version)}
        onChange={(version) => address.set({ version })}
      />
      {version?.evaluation && version.weights && (
        <ActionButton label={t("Evaluate")} icon={ClipboardCheck} run={start("evaluation")} />
      )}
      {version?.training && <ActionButton label={t("Train")} icon={Play} variant="filled" run={start("training")} />}
      {mayChange && <ActionMenu subject={name} actions={actionsOnModel(model, () => navigate("/models"))} />}
    </>
  );
  return (
    <Page
      title={name}
      parent={{ label: t("Models"), to: "/models" }}
      badge={
        <>
          <VisibilityBadge visibility={model.visibility} />
          <Tags tags={model.tags} />
        </>
      }
      about={model.description}
      actions={actions}
    >
      <Loaded query={query}>
        {(version) => (
          <AddressTabs
            tabs={{
              versions: [t("Versions"), <Versions query={versions} shown={version} mayChange={mayChange} />],
              configurations: [t("Configurations"), <Configurations version={version} mayChange={mayChange} />],
              lineage: [t("Lineage"), <Lineage version={version} />],
              weights: [t("Weights"), <VersionFiles version={version} part="weights" />],
              code: [t("Code"), <VersionFiles version={version} part="code" />],
            }}
          />
        )}
      </Loaded>
    </Page>
  );
}

function VersionFiles({ version, part }: { version: Api["ModelVersion"]; part: "weights" | "code" }) {
  const query = usePages(`/models/{name}/versions/{version}/${part}/files`, { path: pathOf(version) });
  return (
    <FileList
      artifactPath={`/models/${version.model}/versions/${version.version}/${part}`}
      query={query}
      isArchive={!!version[part]?.archive}
    />
  );
}
