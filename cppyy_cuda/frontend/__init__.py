"""From the user's C and C++ to preprocessed, outlined text."""
