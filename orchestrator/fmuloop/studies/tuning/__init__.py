"""Tuning: the values that minimise a cost made of metrics."""
