source:
  type: assets
  config:
    path: assets.yml
    stateful_ingestion: {enabled: true}
