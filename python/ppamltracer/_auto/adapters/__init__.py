"""A file for each library. None imports its library at the top, since it is loaded while the library still is."""
