"""What several topics share: textbook formulas, searches for bad inputs, and faults."""
