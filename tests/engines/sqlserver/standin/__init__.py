"""A stand-in for SQL Server and for a Synapse dedicated pool, to which the real driver talks TDS.

It runs the T-SQL that haulage and the tests use on SQLite, with Microsoft's documented rules for types, names,
constraints and transactions, and refuses the rest. It shows that the driver is used well and that values survive
the wire. It cannot show that a real server accepts a statement.
"""
