"""From a problem as it was written to an equivalent one whose components are smooth, on a bounded region."""
