"""The connection to Kafka, through either client."""
