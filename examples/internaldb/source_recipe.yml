source:
  type: internaldb_source.InternalDbSource
  config:
    database: mydb
