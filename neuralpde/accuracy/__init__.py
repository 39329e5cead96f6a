"""What both engines share: norms, scores, outputs and the verdict."""
