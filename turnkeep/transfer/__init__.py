"""Moving data in and out: import, export, restore and migrate."""
