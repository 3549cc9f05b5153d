//! A table-driven decoder of AMD GPU machine code.
