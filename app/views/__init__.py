"""Domain values as lines. The screens and the command line both draw with these; none imports Textual."""
