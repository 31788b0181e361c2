"""What the estimators share: their state, schema, rows, batches, merging and storage."""
