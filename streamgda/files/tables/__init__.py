"""CSV, TSV and their kin. A valid table is read as written; repairs are for all others."""
