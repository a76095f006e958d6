import uuid

import pytest
from langfuse import Langfuse
from langfuse._client.resource_manager import LangfuseResourceManager
from opentelemetry.sdk.trace import TracerProvider

from .receiver import Receiver


class Project:
    """A real Langfuse client, with a tracer provider of its own, that exports to the receiver."""

    secret = "an-unshaped-langfuse-secret"

    def __init__(self, receiver, **options):
        self.receiver = receiver
        self.provider = TracerProvider()
        self.public_key = f"pk-lf-{uuid.uuid4()}"
        self.client = Langfuse(
            public_key=self.public_key,
            secret_key=self.secret,
            base_url=receiver.url,
            tracer_provider=self.provider,
            **options,
        )

    def trace(self):
        self.provider.force_flush()
        return self.receiver.trace()

    def close(self):
        self.receiver.may_answer.set()
        self.provider.shutdown()
        self.client.shutdown()
        del LangfuseResourceManager._instances[self.public_key]


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
def make_project(receiver):
    made = []

    def make(**options):
        made.append(Project(receiver, **options))
        return made[-1]

    yield make
    for project in made:
        project.close()


@pytest.fixture
def project(make_project):
    return make_project()
