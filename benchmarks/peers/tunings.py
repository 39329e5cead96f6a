"""Each peer's settings for each problem."""

from dataclasses import replace

from benchmarks.peers.trial import Tuning

# On smooth problems, few points and almost no ridge give the most digits soonest.
_SMOOTH = dict.fromkeys(
    ("transport", "wave_sine", "wave_cosine", "klein_gordon"), Tuning(interior=500, edge=64, ridge=1e-13)
)
_SINE_GORDON = Tuning(hidden=(16, 16, 16), interior=1200, ridge=1e-8)
_BURGERS = Tuning(hidden=(12, 12, 12, 12), interior=2000, edge=200, crowding=4, weight=10, ridge=1e-8)
_KOVASZNAY = Tuning(hidden=(16, 16, 16), interior=500, edge=160, batches=64, ridge=1e-9)
_HEAT = Tuning(hidden=(100,), interior=900, edge=900, batches=32, ridge=1e-9)

JINNS = _SMOOTH | {"sine_gordon": _SINE_GORDON, "burgers": _BURGERS, "kovasznay": _KOVASZNAY, "heat_10d": _HEAT}

# From scimba's first weights a small fixed ridge stalls on the harder problems.
SCIMBA = {
    name: tuning if name in _SMOOTH else replace(tuning, ridge=1e-4, adaptive_ridge=True, halvings=3)
    for name, tuning in JINNS.items()
}

DEEPXDE = dict.fromkeys(_SMOOTH, Tuning(interior=400, edge=64, adam_steps=100)) | {
    "sine_gordon": Tuning(hidden=(20, 20, 20), interior=800, adam_steps=200),
    "burgers": Tuning(hidden=(20, 20, 20), interior=1000, edge=120, crowding=4),
    "kovasznay": Tuning(interior=400, adam_steps=100),
    "heat_10d": Tuning(hidden=(40,), interior=300, edge=500, adam_steps=100),
}
