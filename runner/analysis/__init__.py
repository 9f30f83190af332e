"""From Parquet to ratios, tables and findings. Needs no driver."""
