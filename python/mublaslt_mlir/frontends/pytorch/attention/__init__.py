"""How attention is traced, who runs it, and what training keeps of it."""
