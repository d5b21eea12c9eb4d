import pytest
from support.api import ApiServer


@pytest.fixture
def api():
    with ApiServer() as server:
        yield server


@pytest.fixture
def elsewhere():
    with ApiServer() as server:
        yield server
