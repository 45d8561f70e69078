"""Impute missing values in tables: MIDAS and iterative imputation."""
