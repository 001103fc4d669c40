"""Find quantum many-body scars in spin chains."""
