"""The checkpoint document, the person's words, evidence, memory and checks. No I/O."""
