import pytest

from mdos.models.choose import open_model
from support.http_server import HttpServer


@pytest.fixture
def serve():
    """Starts servers, and stops them after the test."""
    started = []

    def start(**options):
        started.append(HttpServer(**options))
        return started[-1]

    yield start
    for server in started:
        server.close()


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def said():
    return []


@pytest.fixture
def opened(server, said):
    """Opens a model, by default on `server`."""
    models = []

    def open_one(name="openai/scripted", base_url=server.url):
        models.append(open_model(name, base_url, said.append))
        return models[-1]

    yield open_one
    for model in models:
        model.close()
