"""Turns text or conversations into Megatron token files, for pentad-train --data."""
