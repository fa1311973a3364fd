"""The messages of the providers' SDKs: one converter for each format. No SDK is imported."""
