"""Any input, read into canonical Parquet: layouts, labels and splits."""
