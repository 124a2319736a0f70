# Two datasets, and a dataJob whose dataJobInputOutput aspect joins them.
tables:
  - name: shop-exports/orders
    platform: s3
    columns: [order_id, amount_cents, created_at]
  - name: analytics.public.orders
    platform: redshift
    columns: [order_id, amount, order_date]
jobs:
  - name: load_orders
    platform: internal-etl
    flow: nightly
    owners: [group:data-engineering]
    properties: {schedule: "0 2 * * *"}
    inputs: [shop-exports/orders]
    outputs: [analytics.public.orders]
    columns: {order_id: order_id, amount: amount_cents, order_date: created_at}
