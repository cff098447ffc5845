"""Why a context filled, and what that cost."""
