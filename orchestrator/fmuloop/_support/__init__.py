"""What every other package needs: errors, files, progress, Ctrl-C, and machine code."""
