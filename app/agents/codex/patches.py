from ctxvet.transcripts.patches import edits_in as edits_in
