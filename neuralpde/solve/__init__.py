"""The choice of engine, correction, and the stages of a solve."""
