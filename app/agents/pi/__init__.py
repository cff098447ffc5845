"""pi, the coding agent of Earendil Works."""
