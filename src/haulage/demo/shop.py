"""Generates a small shop, the same each time."""

import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

CUSTOMERS, PRODUCTS, ORDERS = 2_000, 120, 20_000

_TABLES = """
CREATE TABLE customers(id INTEGER PRIMARY KEY, email TEXT NOT NULL UNIQUE, country TEXT, joined DATE NOT NULL);
CREATE TABLE products(id INTEGER PRIMARY KEY, name TEXT NOT NULL, category TEXT NOT NULL, price DECIMAL(8, 2) NOT NULL);
CREATE TABLE orders(
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers(id),
    product_id INTEGER NOT NULL REFERENCES products(id),
    quantity INTEGER NOT NULL CHECK (quantity > 0),
    amount DECIMAL(10, 2) NOT NULL,
    status TEXT NOT NULL DEFAULT 'open',
    ordered_at TIMESTAMP NOT NULL
);
"""
_OPENING = datetime(2024, 1, 1)


def make_shop(path: Path) -> None:
    chance = random.Random(0)
    cents = {number: chance.randrange(199, 20_000) for number in range(1, PRODUCTS + 1)}
    countries, categories = ("DE", "FR", "JP", "NO", "US", None), ("Books", "Garden", "Kitchen", "Toys")
    customers = [
        (
            number,
            f"customer{number}@example.com",
            chance.choice(countries),
            f"{_OPENING - timedelta(days=number % 700):%Y-%m-%d}",
        )
        for number in range(1, CUSTOMERS + 1)
    ]
    products = [(number, f"Product {number}", chance.choice(categories), cents[number] / 100) for number in cents]
    orders = []
    for number in range(1, ORDERS + 1):
        customer, product, quantity = chance.randint(1, CUSTOMERS), chance.randint(1, PRODUCTS), chance.randint(1, 5)
        status, time = (
            chance.choice(("open", "shipped", "shipped", "returned")),
            _OPENING + timedelta(minutes=26 * number),
        )
        orders.append((number, customer, product, quantity, quantity * cents[product] / 100, status, str(time)))
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_TABLES)
        database.executemany("INSERT INTO customers VALUES (?, ?, ?, ?)", customers)
        database.executemany("INSERT INTO products VALUES (?, ?, ?, ?)", products)
        database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, ?)", orders)
