"""Ray: a head that runs no job, and a worker for each node."""

from pathlib import Path

from trainshed_deploy.stack.child import Child
from trainshed_deploy.stack.forks import python
from trainshed_deploy.stack.home import Home, StackConfig
from trainshed_runner.config import NODE_CONFIG_VARIABLE, NodeConfig
from trainshed_runner.ray_cluster.settings import head_variables, keep_token, ray_variables
from trainshed_runner.ray_cluster.tls import certify
from trainshed_shared.folders import remove_tree, write_private

HEAD = "ray-head"


class RayCluster:
    def __init__(self, home: Home, config: StackConfig, temp_dir: Path) -> None:
        self._folder, self.temp_dir = home.ray, temp_dir
        self._address, token = config.address("ray"), config.passwords["ray"]
        self.settings = {"ray_address": self._address, "ray_token": token, "ray_tls": str(bool(config.tls))}
        self._token, self._has_tls = token, bool(config.tls)
        self._variables: dict[str, str] = {}

    def begin_afresh(self) -> None:
        """Each start of the stack gets a new cluster: the truth about jobs is in PostgreSQL."""
        remove_tree(self._folder)
        self._variables = ray_variables(self._folder)
        keep_token(self._folder, self._token)
        if self._has_tls:
            self._variables |= certify(self._folder, self._token)

    def head(self) -> Child:
        return self._child(HEAD, head_variables(self._folder / "gcs"))

    def worker(self, node: NodeConfig) -> Child:
        name = f"node-{node.capacity.name}"
        write_private(file := self._folder / f"{name}.json", node.model_dump_json())
        return self._child(name, {NODE_CONFIG_VARIABLE: str(file)})

    def _child(self, name: str, variables: dict[str, str]) -> Child:
        ready = self._folder / f"{name}.ready"
        return Child(
            name,
            python("trainshed_deploy.stack.ray_node", self._address, str(self.temp_dir), str(ready)),
            env=self._variables | variables,
            is_ready=ready.exists,
            prepare=lambda: ready.unlink(missing_ok=True),
            after=() if name == HEAD else (HEAD,),
        )
