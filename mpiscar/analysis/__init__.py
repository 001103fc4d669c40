"""What is measured on eigenstates and on their energies."""
