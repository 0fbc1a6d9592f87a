"""What a report says of its machine: environment dumps, topology and typed versions."""
