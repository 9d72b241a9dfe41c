"""Serves one of a stack's web services: `python -m trainshed_deploy.stack.web NAME`"""

import sys

from trainshed_deploy.quick_imports import load_app
from trainshed_shared.network import LOOPBACK
from trainshed_shared.settings import ListenerSettings
from trainshed_shared.web.listener import serve


def main(name: str) -> None:
    settings = ListenerSettings()
    assert settings.listen_port
    # On loopback too, so that this machine's own login does not depend on `--listen` or on a certificate.
    also = None if settings.listen_host == LOOPBACK else LOOPBACK
    serve(load_app(name), settings, settings.listen_port, also_plain_at=also)


if __name__ == "__main__":
    main(*sys.argv[1:])
