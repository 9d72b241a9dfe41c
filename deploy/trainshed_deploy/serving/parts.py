"""What can be served, and the settings that each part reads."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from trainshed_shared.settings import Settings

PartName = Literal["gateway", "scheduler", "registry", "metrics", "viz", "leader", "bridge", "ray-head", "node"]

WEB_PORTS = {"gateway": 8470, "scheduler": 8472, "registry": 8473, "metrics": 8474, "viz": 8475}
LOOPS = {"leader": "trainshed_scheduler.leader.__main__:main", "bridge": "trainshed_scheduler.bridge.__main__:main"}
_SETTINGS = {
    "gateway": "trainshed_gateway.context:GatewaySettings",
    "scheduler": "trainshed_scheduler.api.context:SchedulerSettings",
    "registry": "trainshed_registry.context:RegistrySettings",
    "metrics": "trainshed_metrics.context:MetricsSettings",
    "viz": "trainshed_viz.settings:VizSettings",
    "leader": "trainshed_shared.settings:DatabaseSettings",
    "bridge": "trainshed_scheduler.bridge.__main__:BridgesSettings",
    "ray-head": "trainshed_deploy.serving.ray_settings:MemberSettings",
    "node": "trainshed_deploy.serving.ray_settings:NodeSettings",
}


def settings_of(name: str) -> type["Settings"]:
    """Imported only now, so that a process loads no other part's code."""
    kind: type[Settings] = resolve_name(_SETTINGS[name])
    return kind
