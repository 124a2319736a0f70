"""Values on their way between engines, as Arrow arrays.

A column travels in the carrier of its type. Where a batch holds a value that the carrier cannot (a zero date, a
decimal NaN), that batch has the column as text instead. Readers may give either form and writers take both.
"""
