platform: internaldb
tables:
  - name: mydb.users
    columns: [user_id, email, created_at]
  - name: mydb.sessions
    columns: [session_id, user_id, started_at, duration_seconds]
  - name: mydb.events
    columns: [event_id, session_id, event_type, occurred_at]
  - name: mydb.aggregated_metrics
    columns: [metric_name, metric_value, computed_at]
    upstreams: ["snowflake:PROD.CORE.raw_events"]
  - name: mydb.revenue_summary
    columns: [period, revenue, region]
    upstreams: ["snowflake:PROD.FINANCE.raw_revenue"]
