"""What each release offered to programs and scripts, which every later one must still offer."""
