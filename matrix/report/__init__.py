"""Records to tables, pages and files for programs. Nothing here starts a process or reads the clock."""
