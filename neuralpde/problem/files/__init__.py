"""The files that a user gives: YAML, CSV and STL."""
