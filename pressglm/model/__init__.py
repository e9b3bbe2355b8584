"""The PRESS likelihood and its penalties, on plain arrays."""
