"""From a clip to what registration compares: its sector, its beat and its motion features."""
