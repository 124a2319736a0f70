source:
  type: assets
  config:
    path: assets.yml
