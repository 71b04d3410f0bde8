"""Users' files, read as labelled tables with one distribution a row."""
