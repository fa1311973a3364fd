"""The files that messages carry: finding them, reading their words, and measuring images."""
