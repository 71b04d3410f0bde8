"""Tables, figures and reports, made from stored trials."""
