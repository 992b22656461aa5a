"""What a run leaves behind: its rows, its summary, and the folder that holds them."""
