"""Impute missing values in time series: BiLSTM-I, BRITS-I and a convolutional autoencoder."""
