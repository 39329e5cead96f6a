"""What is known of the solutions of `configs/dimensions/`, and how close a default run must come."""

# The largest relative error of the field, where it is known, and of each known output.
TARGETS = {
    "all_starts": 1e-4,
    "american_20d": 1e-3,
    "barenblatt_100d": 1e-4,
    "chain_50d": 3e-4,
    "chain_6d": 1e-5,
    "default_risk": 2e-3,
    "density_6d": 1e-3,
    "max_call": 1e-3,
    "mean_field_game": 1e-3,
    "merton": 1e-7,
    "mirrored_20d": 1e-3,
    "ridges_8d": 1e-3,
    "sines_6d": 1e-4,
    "spreading_6d": 1e-4,
    "tangled_5d": 1e-3,
    "triples_10d": 1e-3,
    "wave_5d": 1e-3,
    "wells_5d": 1e-3,
}
# Outputs, each with its own uncertainty. The files say where the prices come from; the others are closed forms.
NUMBERS = {
    "american_20d": {"price": (0.100334, 2e-6)},
    "barenblatt_100d": {"y0": (123.367806, 1e-6)},
    "default_risk": {"price": (57.3, 3e-2)},
    "density_6d": {"p0": (0.0322515344, 1e-8)},
    "max_call": {"price": (23.0516176, 1e-7)},
    "spreading_6d": {"peak": (0.0397958797, 1e-10)},
}
# These are asked for a price alone. Their fields may be `inaccurate`.
PRICES = ("american_20d", "default_risk", "max_call")
