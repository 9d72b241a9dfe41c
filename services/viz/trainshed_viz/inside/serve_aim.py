"""serve_aim.py FILES PREFIX PORT: serves Aim's interface on one repo, into which it keeps merging those in FILES.

FILES/JOB/ATTEMPT.REPLICA/.aim is a repo, and FILES/.revision changes after any of them has.
"""

import multiprocessing
import os
import shutil
import sys
import time
from collections.abc import Iterator
from multiprocessing.synchronize import Event
from pathlib import Path

import alembic.config
import uvicorn
from aim import Repo
from aim.cli.utils import build_db_upgrade_command
from aim.sdk.index_manager import RepoIndexManager
from aim.web import configs

_MERGED, _DRAFT = Path("merged").absolute(), Path("draft").absolute()


def serve(prefix: str, port: int, merged: Event) -> None:
    """What `aim up` does, less its indexer, which gives up for good on a run that is replaced under it."""
    os.environ.update({configs.AIM_UI_MOUNTED_REPO_PATH: str(_MERGED / ".aim"), configs.AIM_UI_BASE_PATH: prefix})
    os.environ.update({configs.AIM_ENV_MODE_KEY: "prod", configs.AIM_READ_ONLY_UI: "1"})
    merged.wait()
    alembic.config.main(["--quiet", *build_db_upgrade_command()[3:]])
    uvicorn.run("aim.web.run:app", port=port, log_level="warning")


class Merger:
    def __init__(self, files: Path) -> None:
        self._files, self._repo = files, Repo(str(_MERGED), init=True)
        self._seen: dict[Path, list[tuple[Path, int]]] = {}

    def merge_changes(self) -> None:
        # In the order of the attempts: where a later one reopened a run, its copy is the one that stays.
        for source in sorted(self._files.glob("*/*"), key=lambda each: (each.parent, int(each.name.split(".")[0]))):
            try:
                listing = sorted((file, file.stat().st_mtime_ns) for file in source.rglob("*"))
                if listing != self._seen.get(source):
                    self._merge(source)
                    self._seen[source] = listing
            except Exception as error:  # a snapshot may be torn, and Aim's errors share no base class
                print(f"{source.relative_to(self._files)} cannot be read, and is skipped until it changes: {error}")

    def _merge(self, source: Path) -> None:
        shutil.rmtree(_DRAFT, ignore_errors=True)
        draft = _DRAFT / str(time.time_ns())  # Aim remembers databases by their paths
        # Aim writes to a repo even to read it, and would wait for the job's locks.
        shutil.copytree(source / ".aim", draft / ".aim", ignore=shutil.ignore_patterns("locks"))
        origin = Repo(str(draft), init=True)
        for run_hash in list(_readable_runs(origin)):
            self._copy_properties(origin, run_hash, source)
            # Moving a run's databases takes milliseconds, where `Repo.copy_runs` takes minutes.
            for part in ("seqs", "meta"):
                new, place = (Path(repo.path, part, "chunks", run_hash) for repo in (origin, self._repo))
                place.parent.mkdir(parents=True, exist_ok=True)
                if place.exists():
                    place.rename(draft / f"old-{part}-{run_hash}")
                if new.exists():
                    new.rename(place)
            self._repo.container_pool.clear()
            self._repo.persistent_pool.clear()
            RepoIndexManager.get_index_manager(self._repo).index(run_hash)
        origin.close()

    def _copy_properties(self, origin: Repo, run_hash: str, source: Path) -> None:
        old = origin.structured_db.find_run(run_hash)
        with self._repo.structured_db:
            new = self._repo.request_props(run_hash, read_only=False, created_at=old.created_at if old else None)
            named = old and old.name and old.name != f"Run: {run_hash}"
            new.name = old.name if named else f"{source.parent.name}/{source.name}"
            if old:
                new.experiment, new.description, new.archived = old.experiment, old.description, old.archived
            for tag in {source.parent.name, *(old.tags if old else ())} - set(new.tags):
                new.add_tag(tag)


def _readable_runs(repo: Repo) -> Iterator[str]:
    """Yield the hash of each run. A half-written one raises, before it can replace a complete copy."""
    for chunk in Path(repo.path, "meta/chunks").glob("*"):
        for part in ("meta", "seqs"):
            if Path(repo.path, part, "chunks", chunk.name).exists():
                tree = repo.request_tree(part, chunk.name, read_only=True, skip_read_optimization=True)
                list(tree.subtree(part).keys())
        yield chunk.name


def main(files: Path, prefix: str, port: int) -> int:
    processes = multiprocessing.get_context("fork")  # before a database is open, to share the slow imports
    merged = processes.Event()
    server = processes.Process(target=serve, args=(prefix, port, merged), daemon=True)
    server.start()
    shutil.rmtree(_MERGED, ignore_errors=True)
    merger, revision = Merger(files), None
    while server.is_alive():
        if revision != (latest := (files / ".revision").stat().st_mtime_ns):
            revision = latest
            merger.merge_changes()
            merged.set()
        server.join(1)
    return server.exitcode or 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])))
