source:
  type: assets
  config:
    path: internaldb.assets.yml
