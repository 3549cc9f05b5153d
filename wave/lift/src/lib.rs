//! Lifts AMD GPU machine code to the wave IR.
