"""Sites, terms, sectors, symmetry blocks and the matrix builder."""
