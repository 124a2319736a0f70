# Reference this view as orders
schema: main
description: One row for each order.
dimensions:
  id: {primary_key: true}
  customer_id: {}
  product_id: {}
  quantity: {}
  status: {description: "Open, shipped or returned."}
  ordered_at: {}
measures:
  count: {aggregate_type: count}
  revenue: {sql: total, aggregate_type: sum, description: What customers paid.}
  units: {sql: "${quantity}", aggregate_type: sum}
