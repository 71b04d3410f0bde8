"""The SQLite file in a sweep's folder, which keeps every trial."""
