# Reference this view as customers
schema: main
description: One row for each customer.
dimensions:
  id: {primary_key: true}
  country: {}
  joined: {}
