"""Places to install and run a cell. Each has the functions of ``base.Runner``."""
