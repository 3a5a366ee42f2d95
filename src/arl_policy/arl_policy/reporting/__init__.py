"""Reports: gathering runs into tables and figures."""
