"""Pure: segmentation, dates, ranking and packing."""
