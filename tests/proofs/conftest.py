import pytest

from ..support.second_verifier import outcome, second_verifier


@pytest.fixture(scope="session")
def verifier():
    with second_verifier() as started:
        yield started


@pytest.fixture
def both(verifier):
    """Has both judge files, given by name as JSON values or bytes. Gives the outcomes by name."""

    def judge(files, keys=(), **options):
        outcomes, differences = {}, []
        for name, file in files.items():
            verdict, found = verifier.compare(file, keys=keys, **options)
            outcomes[name] = outcome(verdict)
            differences += [f"{name}: {line}" for line in found]
        assert not differences, "\n".join(differences)
        return outcomes

    return judge


@pytest.fixture
def expect(both):
    def check(verdict, files, *keys, **options):
        files = files if isinstance(files, dict) else dict(enumerate(files))
        assert files
        assert both(files, keys, **options) == dict.fromkeys(files, verdict)

    return check
