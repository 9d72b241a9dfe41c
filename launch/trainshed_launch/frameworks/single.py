"""A job of one replica, which has no peers."""

from trainshed_launch.frameworks.framework import Count, Framework

SINGLE = Framework(
    roles={"worker": Count(1, 1)},
    arrange=lambda launch, launch_spec, root: launch_spec,
    ports=lambda spec: int(spec.layout != "native"),  # other platforms tell even a lone replica its port
)
