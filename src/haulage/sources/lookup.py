"""Lets a source read what the recipe's sink already holds."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from datahub.emitter.serialization_helper import post_json_transform
from datahub.ingestion.api.common import PipelineContext
from datahub.metadata.schema_classes import _Aspect

A = TypeVar("A", bound=_Aspect)

CATALOG_PLUGIN = "haulage-catalog"


class SinkLookup(Protocol):
    def urns(self, entity_type: str, platform: str) -> list[str]:
        """The entities of one type on one platform (such as `snowflake`) that are not soft-deleted."""

    def aspects(self, urns: Sequence[str], aspect_class: type[A]) -> dict[str, A]:
        """That aspect for each of the entities that have it."""


def sink_lookup(ctx: PipelineContext) -> SinkLookup | None:
    """None when the recipe's sink cannot be read, like `file`."""
    return None
