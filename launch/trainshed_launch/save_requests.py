"""The names through which `trainshed-save` and the node speak."""

SAVE_REQUESTS = "save"  # a folder in the run volume. Only a runner makes it, so a local run has nothing to wait for
PLATFORM_AWAY = ".away"  # a file in that folder, while nobody would answer
UNAWAITED = ".unawaited"  # ends the name of a request whose script has gone on
