"""A small model that uses most of Omni's modeling language."""

TYPES = {"orders.id": "NUMBER", "orders.created_at": "TIMESTAMP", "users.is_staff": "BOOLEAN"}

FILES = {
    "model": """
access_grants:
  pii: {user_attribute: clearance, allowed_values: [grant-value]}
cache_policies:
  hourly: {max_cache_age: 1 hour}
default_cache_policy: hourly
ignored_views: [scratch_*]
""",
    "relationships": """
- {join_from_view: orders, join_to_view: users, on_sql: "${orders.user_id} = ${users.id}"}
- {join_from_view: orders, join_to_view: products, on_sql: "${orders.product_id} = ${products.id}"}
- {join_from_view: users, join_to_view: crm__regions, on_sql: "${users.region_id} = ${crm__regions.id}"}
- {join_from_view: orders, join_to_view: users, join_to_view_as: sellers, on_sql: "${orders.seller_id} = ${sellers.id}"}
- {join_from_view: users, join_to_view: user_facts, on_sql: "${users.id} = ${user_facts.user_id}"}
""",
    "public/orders.view": """# Reference this view as orders
schema: public
description: One row for each order.
dimensions:
  id: {primary_key: true}
  user_id: {}
  seller_id:
  product_id: {}
  created_at: {}
  is_test: {}
  status: {description: Where the order is., aliases: [state]}
  price: {sql: price_cents / 100.0}
  margin: {sql: "${price} - ${products.cost}"}
  month: {sql: "${orders.created_at[month]}"}
measures:
  count: {aggregate_type: count}
  revenue: {sql: "${price}", aggregate_type: sum}
  returned: {aggregate_type: count, filters: {status: {is: returned}}}
  average_order: {sql: "${revenue} / NULLIF(${count}, 0)"}
""",
    "public/users.view": """# Reference this view as users
schema: public
table_name: customers
dimensions:
  id: {}
  region_id: {}
  is_staff: {}
  name: {sql: "first_name || ' ' || last_name"}
  shout: {sql: "UPPER(${users.name})"}
  email: {required_access_grants: [pii]}
""",
    "public/products.view": "schema: public\ndimensions: {id: {}, cost: {}, brand: {}}",
    "crm/regions.view": "# Reference this view as crm__regions\nschema: crm\ndimensions: {id: {}, name: {}}",
    "public/suppliers.view": "schema: public\ndimensions: {id: {}}",
    "public/scratch_1.view": "schema: public\ndimensions: {id: {}}",
    "user_facts.query.view": """
query:
  fields: {orders.user_id: user_id, orders.revenue: lifetime_value, orders.returned: returns}
  base_view: orders
  topic: orders
dimensions: {user_id: {}, lifetime_value: {}}
""",
    "refunds.query.view": """
schema: public
sql: |
  WITH paid AS (SELECT * FROM billing.payments WHERE kind = 'refund')
  SELECT o.id AS order_id, p.amount - p.fee AS net FROM paid p JOIN ${orders} o ON o.id = p.order_id
dimensions: {order_id: {}, net: {}}
""",
    "orders.topic": """
description: Orders, with who bought what.
joins:
  users: {crm__regions: {}}
  products: {}
  sellers: {}
fields: [all_views.*, -orders.user_id]
""",
    "topics/People & Places.topic": """
base_view: users
joins: {crm__regions: {}, user_facts: {}}
always_where_sql: NOT ${users.is_staff}
access_filters:
  - {field: crm__regions.name, user_attribute: region, values_for_unfiltered: [unfiltered-value]}
required_access_grants: [pii]
""",
}
