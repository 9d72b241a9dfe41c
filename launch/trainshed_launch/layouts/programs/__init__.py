"""What layouts put into a job. It needs only the standard library of Python 3.6, or a POSIX shell."""

from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent


@cache
def source_of(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")


@cache
def package_of(name: str) -> dict[str, str]:
    """The source of each module of the package, by its path."""
    return {f"{name}/{path.name}": source_of(f"{name}/{path.name}") for path in sorted((_HERE / name).glob("*.py"))}
