"""The FTIR paper's self-normalising networks, and their genetic search."""
