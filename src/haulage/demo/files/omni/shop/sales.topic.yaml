label: Sales
description: Orders, with who bought what.
base_view: orders
joins:
  customers: {}
  products: {}
