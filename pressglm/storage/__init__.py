"""A fitted model as one JSON file that holds no row of the data."""
