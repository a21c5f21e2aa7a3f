"""What a model directory holds, and how it is written and read."""
