"""Arithmetic on volumes, written once for the CPU and the GPU."""
