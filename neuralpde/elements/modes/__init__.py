"""What both methods need to find several eigenvalues and their modes."""
