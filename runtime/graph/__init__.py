"""The data model: types, shapes, op definitions and the graphs made of them."""
