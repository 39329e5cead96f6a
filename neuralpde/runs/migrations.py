"""What a run folder of an earlier format holds, in today's terms. Importing this does not import NumPy."""

from typing import Any

Content = dict[str, Any]


def upgraded_settings(settings: Content, format_number: int) -> Content:
    """Return the content of settings.json."""
    pde = settings["document"]["pde"]
    if format_number > 1 or not pde.get("tables"):
        return settings
    # Format 1 joined every table by a spline.
    tables = {
        name: {"file": file, "join": "spline"} if isinstance(file, str) else file
        for name, file in pde["tables"].items()
    }
    return settings | {"document": settings["document"] | {"pde": pde | {"tables": tables}}}


def upgraded_metrics(metrics: Content) -> Content:
    """Return the content of metrics.json. A figure that format 1 did not measure is None."""
    if "estimated_network_relative_l2" in metrics:
        return metrics
    method = {"elements" if key == "triangles" else key: value for key, value in metrics["method"].items()}
    if "elements" in method:
        method["elements"] = {"count" if key == "boxes" else key: each for key, each in method["elements"].items()}
    corrected = "correction" in metrics["timings"]
    engine = "network+elements" if corrected else "network" if "network" in method else "elements" if method else None

    def with_new_figures(figures: Content) -> Content:
        figures = figures | {"estimated_against_variation": None}
        if engine != "network":
            return figures | {"estimated_network_relative_l2": None}
        return figures | {
            "network_relative_l2": figures["relative_l2"],
            "estimated_network_relative_l2": figures["estimated_relative_l2"],
        }

    unknowns = {name: with_new_figures(each) for name, each in metrics["unknowns"].items()}
    return with_new_figures(metrics) | {
        "unknowns": unknowns,
        "output_errors": dict.fromkeys(metrics["outputs"]),
        "timings": {"elements" if phase == "triangle" else phase: each for phase, each in metrics["timings"].items()},
        "method": {"engine": engine, **method},
    }


def upgraded_record(record: Content) -> Content:
    """Return the content of a weights file or a checkpoint."""
    from neuralpde.runs.migrated_fields import with_polynomial_fields

    if "ladder" in (state := record.get("state") or {}):
        # Format 1's elements start afresh. A network that was trained before them is kept.
        record = record | {"state": {"elements": None, "network": state["network"]}}
    if "network_estimates" not in record and (record.get("solution") or {}).get("field", {}).get("kind") == "network":
        record = record | {"network_estimates": record["estimates"]}
    return with_polynomial_fields(record)
