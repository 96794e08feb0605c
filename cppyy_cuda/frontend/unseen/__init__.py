"""C++ that the journal missed."""
