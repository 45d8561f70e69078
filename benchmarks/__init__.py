"""Measurements of scmend and its peers. The tests use the same scores and scenarios."""
