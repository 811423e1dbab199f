"""A small plotting library, quick enough to draw thousands of SVG files."""
