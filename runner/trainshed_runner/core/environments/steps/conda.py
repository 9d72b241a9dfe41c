"""conda.py PREFIX: installs the packages of request.json."""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler

_CONDA_FORGE = "conda-forge"


def main(prefix: Path) -> int:
    request = json.loads(Path("request.json").read_bytes())
    os.environ["CONDA_OVERRIDE_CUDA"] = request["cuda"]  # a build is given no GPU to find that out from
    try:
        asyncio.run(install(prefix, list(map(os.path.expandvars, request["channels"])), request["packages"]))
    except Exception as error:  # rattler's errors share no base class
        print(f"error: {error}")
        return 1
    return 0


async def install(prefix: Path, channels: list[str], packages: list[str]) -> None:
    # `defaults` means Anaconda's own channels, whose use needs a licence.
    named = [_CONDA_FORGE if name == "defaults" else name for name in channels if name != "nodefaults"]
    named = [*(named or [_CONDA_FORGE]), *(each.partition("::")[0] for each in packages if "::" in each)]
    mirror = os.environ.get("TRAINSHED_CONDA_FORGE") or _CONDA_FORGE
    sources = list(dict.fromkeys(mirror if name == _CONDA_FORGE else name for name in named))
    # Not strict, or it would refuse the `name=version=build` that `conda env export` writes.
    specs = [rattler.MatchSpec(each.replace(f"{_CONDA_FORGE}::", f"{mirror}::"), strict=False) for each in packages]
    gateway = rattler.Gateway(cache_dir=Path("index").absolute())
    machine = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())

    print(f"Solving the environment with {', '.join(dict.fromkeys(named))}.")
    records = await rattler.solve(sources, specs, gateway=gateway, virtual_packages=machine)
    names = {record.name.normalized for record in records}
    if "python" in names and "pip" not in names:  # as conda does
        specs.append(rattler.MatchSpec("pip"))
        records = await rattler.solve(sources, specs, gateway=gateway, virtual_packages=machine)
    for record in sorted(records, key=lambda record: record.name.normalized):
        print(f"  {record.name.normalized} {record.version} {record.build}")
    print(f"Installing {len(records)} packages.")
    cache = Path("packages").absolute()
    await rattler.install(records, prefix, cache_dir=cache, execute_link_scripts=True, show_progress=False)


if __name__ == "__main__":
    os._exit(main(Path(sys.argv[1])))  # rattler's threads can crash an interpreter that is shutting down
