"""What the commands share: flags, standard input and output files."""
