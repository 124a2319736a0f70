# Reference this view as products
schema: main
description: What the shop sells.
dimensions:
  id: {primary_key: true}
  name: {}
  category: {}
