// The compiler's own header; C++ needs nothing from it.
