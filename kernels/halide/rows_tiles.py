"""What the row pipelines and their planner must agree on."""

#: Rows whose sums run together. One row's sum is a chain in which each step waits for the last.
ROWS_AT_ONCE = 4
