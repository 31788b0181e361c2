"""Files in and out: tables, JSON Lines, dumps, recordings and predictions."""
