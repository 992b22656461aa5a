"""What a run leaves behind: its rows, its summary, its report, and the folder that holds them."""
