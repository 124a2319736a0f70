"""One suite over every engine that has a harness.

An engine's `Database.gaps` maps the name of a test, or of a type case, to why it cannot pass. Such a test must fail.
"""

import pytest

from tests.harness import ENGINES


@pytest.fixture(params=ENGINES)
def database(request, new_database):
    database = new_database(request.param)
    if reason := database.gaps.get(request.node.originalname):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    return database


@pytest.fixture
def source(new_database):
    return new_database("sqlite")
