"""An estimator's inputs and `output_path`, as a job file names them."""

import logging
from collections.abc import Mapping
from pathlib import Path

from trainshed._blocking import run
from trainshed._site import Site, UnmappedError
from trainshed.estimator._addresses import Address, Inputs, Remote, locate
from trainshed.estimator._buckets import Buckets
from trainshed.estimator._session import Session
from trainshed_proto.documents import Document
from trainshed_proto.errors import blaming

log = logging.getLogger("trainshed")


def datasets(session: Session, inputs: Inputs, site: Site) -> Document:
    sources = {}
    for channel, place in _channels(inputs).items():
        with blaming(f"inputs.{channel}"):
            sources[channel] = (
                _as_it_is(place) if isinstance(place, Path) else run(_find(Buckets(session.transport), place, site))
            )
    return {channel: source for channel, source in sources.items() if source}


def local_datasets(session: Session, inputs: Inputs, scratch: Path) -> Document:
    sources = {}
    for number, (channel, place) in enumerate(_channels(inputs).items()):
        path = place if isinstance(place, Path) else scratch / str(number)
        if isinstance(place, Remote):
            with blaming(f"inputs.{channel}"):
                session.download_folder(place.name, place.path, path)
        sources[channel] = _as_it_is(path)
    return sources


def output(session: Session, output_path: Address | None, site: Site) -> Document | None:
    """The job's `output` key. An unknown bucket gives None and no error, since the job keeps its results anyway."""
    address = locate(output_path) if output_path else None
    try:
        return _in_storage(address, site) if isinstance(address, Remote) else None
    except UnmappedError as error:
        if isinstance(address, Remote) and address.name != session.default_bucket():
            log.warning("The results stay with the job, and are not copied to output_path. %s", error.detail)
        return None


def _channels(inputs: Inputs) -> dict[str, Path | Remote]:
    if inputs is None:
        return {}
    named = inputs if isinstance(inputs, Mapping) else {"training": inputs}
    return {channel: locate(address) for channel, address in named.items()}


def _as_it_is(path: Path) -> Document:
    return {"path": str(path), "unpack": False}


def _in_storage(address: Remote, site: Site) -> Document | None:
    place = site.place(address.name, address.path)
    return {"storage": place.storage, "path": place.path} if place else None


async def _find(buckets: Buckets, address: Remote, site: Site) -> Document | None:
    """The user's own uploads, else a storage, else a dataset that is named like the bucket."""
    if sent := await buckets.select(await buckets.own_dataset(address.name), address.path):
        return {"upload": sent.id}
    try:
        return _in_storage(address, site)
    except UnmappedError as error:
        if sent := await buckets.select(address.name, address.path):
            return {"upload": sent.id}
        error.detail = f"Nothing was uploaded to {address.name}/{address.path} with `upload_data`. {error.detail}"
        raise
