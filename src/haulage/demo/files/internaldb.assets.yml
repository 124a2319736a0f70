# A system that has no connector, declared with no code.
platform: internaldb
tables:
  - name: mydb.users
    description: One row for each account.
    owners: [group:platform]
    tags: [pii]
    columns: [{name: user_id, type: bigint}, {name: email, type: text}, {name: created_at, type: timestamp}]
    upstreams:
      - table: duckdb:warehouse.main.customers
        columns: {user_id: id, email: email, created_at: joined}
  - name: mydb.sessions
    columns: [session_id, user_id, started_at, duration_seconds]
  - name: mydb.events
    columns: [event_id, session_id, event_type, occurred_at]
  - name: mydb.aggregated_metrics
    columns: [metric_name, metric_value, computed_at]
    upstreams:
      - table: mydb.events
        columns: {metric_name: event_type, metric_value: event_id}
  - name: mydb.revenue_summary
    description: Revenue by month and region, for the billing service.
    owners: [group:billing]
    columns: [{name: period, type: date}, {name: revenue, type: numeric}, {name: region, type: text}]
    upstreams:
      - table: duckdb:warehouse.main.orders
        columns: {period: ordered_at, revenue: total}
      - table: duckdb:warehouse.main.customers
        columns: {region: country}
