"""Records to tables, pages and files for programs. Nothing here runs a probe or reads the clock."""
