"""Choose a runsc: the one on PATH, else the pinned upstream release, else Debian's."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from sandlot.errors import SetupError
from sandlot.home import home, locked
from sandlot_operator.machines.local.builds import PARTIAL
from sandlot_operator.machines.local.gvisor import upstream
from sandlot_operator.machines.local.gvisor.runsc import Runsc
from sandlot_operator.machines.local.gvisor.runsc_trial import NoSandboxError, checked_by_trial
from sandlot_operator.machines.local.gvisor.user_namespaces import namespace_advice
from sandlot_operator.machines.local.images import debian

_HOW_TO_INSTALL = "Install a recent gVisor (https://gvisor.dev/docs/user_guide/install/) and put runsc on PATH."
_log = logging.getLogger(__name__)


def find_runsc(runtime: Path, guest: Path) -> Runsc:
    """The first that passes a trial."""
    failures, advice = [], None
    with locked("runsc"):
        for source in _sources():
            path = None
            try:
                if path := source():
                    return checked_by_trial(path, runtime, guest)
            except SetupError as error:
                failures.append(f"{path}: {error}" if path else str(error))
                if path and isinstance(error, NoSandboxError):
                    advice = advice or namespace_advice(path)
    summary = f"No runsc works here, so no sandbox can start. {advice or _HOW_TO_INSTALL}"
    raise SetupError("\n".join([summary, "What was tried:", *(f"  {failure}" for failure in failures)]))


def _sources() -> list[Callable[[], Path | None]]:
    fallbacks: list[Callable[[], Path | None]] = [upstream.earlier_runsc, _from_debian]
    if upstream.failed_lately():
        # An offline machine does not wait for the download at each start, unless nothing else works.
        return [_on_path, *fallbacks, upstream.pinned_runsc]
    return [_on_path, upstream.pinned_runsc, *fallbacks]


def _on_path() -> Path | None:
    return Path(found).absolute() if (found := shutil.which("runsc")) else None


def _from_debian() -> Path:
    target = home() / "bin/runsc"
    if target.exists():
        return target
    if not debian.has_apt():
        raise SetupError("Cannot fetch the distribution's runsc: that takes apt-get, dpkg-deb and tar.")
    _log.warning("sandlot: fetching the distribution's older gVisor into %s instead", target.parent)
    work = target.with_name(PARTIAL)
    shutil.rmtree(work, ignore_errors=True)
    try:
        apt = debian.Apt(work)
        try:
            package = apt.backports().download("runsc")  # Debian 12's own is too old.
        except SetupError:
            package = apt.download("runsc")
        debian.unpack(package, work)
        return (work / "usr/bin/runsc").rename(target)
    except SetupError as error:
        raise SetupError(f"Cannot fetch the distribution's runsc: {error}") from None
    finally:
        shutil.rmtree(work, ignore_errors=True)
