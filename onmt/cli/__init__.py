"""The commands. Each imports its heavy parts only after it has parsed its flags."""
