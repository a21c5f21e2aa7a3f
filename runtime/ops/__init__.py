"""Every op, by subject. Each class is one op's whole definition; each function builds ops."""
