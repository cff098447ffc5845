"""Plans, cuts, selection and the one `apply`. No I/O."""
