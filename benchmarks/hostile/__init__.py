"""Seeded problems with known answers, of the kinds that can get a wrong number called `solved`."""
