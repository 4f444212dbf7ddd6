"""What a run writes of its model: checkpoints, their state, and the export."""
