"""The names through which `trainshed-save` and the node speak."""

SAVE_REQUESTS = "save"  # a folder in the run volume. Only a runner makes it, so a local run has nothing to wait for
PLATFORM_AWAY = ".away"  # a file in that folder, while nobody would answer
