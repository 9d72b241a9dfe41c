"""Trainshed's own layout."""

from dataclasses import replace
from pathlib import PurePosixPath

from trainshed_launch.launch_spec import RUN_FOLDER, LaunchSpec
from trainshed_launch.layouts.places import Places, launch_spec_for
from trainshed_proto.launch import Launch


def lay_out(launch: Launch, root: PurePosixPath) -> LaunchSpec:
    places = Places(
        code=root / "code",
        output=root / "output",
        data={channel: root / "data" / channel for channel in launch.spec.datasets},
        pretrained=root / "pretrained",
        home=root / "home/trainshed",
        cache=root / "cache",
        tmp=root / "tmp",
    )
    return replace(launch_spec_for(launch, places), exit_notes=root / RUN_FOLDER)
