"""The presets, and the `[model]` table that chooses one."""
