from collections import Counter

import pytest

from kistore import limits

from ..support.amounts import LONG
from ..support.children import import_everything
from ..support.scene import Scene


@pytest.fixture(autouse=True)
def _warm(_own_home, monkeypatch):
    import_everything()
    # A lock that a fault left behind must fail the test, and not stall it.
    monkeypatch.setattr(limits, "LOCK_SECONDS", 30.0)


@pytest.fixture
def scene(_warm, tmp_path, monkeypatch, name):
    with Scene(tmp_path, monkeypatch, name) as scene:
        yield scene


@pytest.fixture
def tally(request):
    """What a test really did. The long form prints the sums."""
    yield (counts := Counter())
    request.node.user_properties += [(f"faults: {what}", count) for what, count in counts.items()]


def pytest_terminal_summary(terminalreporter):
    sums = Counter()
    for report in terminalreporter.stats.get("", ()) if LONG else ():
        sums.update(dict(report.user_properties) if report.when == "teardown" else {})
    for what, count in sorted(sums.items()):
        terminalreporter.write_line(f"{count:>9,}  {what.removeprefix('faults: ')}")
