"""All that exists only to open what OpenNMT-tf 1.x and its users wrote."""
