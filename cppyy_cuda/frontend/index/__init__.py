"""The journal, preprocessed and indexed."""
