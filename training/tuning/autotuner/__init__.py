"""Try each op's variants at a model's real shapes, and remember which are right and which is fastest."""
