"""What turns a graph into a program that is ready to run: lowering, then optimisation."""
