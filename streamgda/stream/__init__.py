"""Streams of events: input -> `decode` -> `Events` -> `Processor` -> predictions and rejects."""
