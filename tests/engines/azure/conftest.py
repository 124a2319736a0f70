import pytest

from tests.engines.azure.azurite import azurite


@pytest.fixture(scope="session")
def storage():
    with azurite() as running:
        yield running
