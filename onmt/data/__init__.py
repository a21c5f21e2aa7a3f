"""From text files to padded batches."""
