//! Has OLM install a bundle with no catalog, says how it went, and removes it again.
