"""A source and a transformer as a user would write them, named in recipes by dotted path."""

from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.ingestion.api.source import Source, SourceReport
from datahub.ingestion.api.transform import Transformer
from datahub.metadata.schema_classes import DatasetPropertiesClass, SchemaMetadataClass

from haulage.sources.lookup import sink_lookup
from tests.catalog.metadata import table


class OwnSource(Source):
    def __init__(self, ctx, settings):
        super().__init__(ctx)
        self.settings = settings
        self.report = SourceReport()

    @classmethod
    def create(cls, config_dict, ctx):
        return cls(ctx, config_dict)

    def get_workunits_internal(self):
        for urn in self.settings.get("urns", []):
            aspect = DatasetPropertiesClass(description=self.settings.get("description"))
            yield MetadataChangeProposalWrapper(entityUrn=urn, aspect=aspect).as_workunit()
        if "password" in self.settings:
            raise RuntimeError(f"Login with {self.settings['password']} failed")
        if self.settings.get("look"):
            lookup = sink_lookup(self.ctx)
            schemas = lookup and lookup.aspects([*lookup.urns("dataset", "duckdb"), table("x")], SchemaMetadataClass)
            self.report.seen = schemas and {urn: schema.fields[0].fieldPath for urn, schema in schemas.items()}

    def get_report(self):
        return self.report


class BrokenTransformer(Transformer):
    @classmethod
    def create(cls, config_dict, ctx):
        return cls()

    def transform(self, record_envelopes):
        raise ValueError("no such owner")
