//! Registers, labels and lines of PTX.

use std::fmt::{self, Write};

use wave_ir::Type;

/// Each type has its own bank, but no number is in use in two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Reg {
    pub ty: Type,
    pub number: u32,
}

impl Reg {
    /// The predicate that always holds.
    pub(super) const TRUE: Reg = Reg { ty: Type::Bool, number: 0 };

    /// What ends the name of an instruction that works on its plain bits.
    pub(super) fn kind(self) -> &'static str {
        ["pred", "b32", "b64"][self.ty as usize]
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}{}", ['p', 'r', 'd'][self.ty as usize], self.number)
    }
}

/// What starts an instruction that runs only where this predicate holds.
pub(super) struct When(pub Reg);

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == Reg::TRUE { Ok(()) } else { write!(f, "@{} ", self.0) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Label(u32);

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "L{}", self.0)
    }
}

/// The body of a kernel.
#[derive(Default)]
pub(super) struct Text {
    pub lines: String,
    /// What seldom runs. It goes after all the rest.
    pub cold_lines: String,
    pub registers: u32,
    labels: u32,
}

impl Text {
    pub(super) fn register(&mut self, ty: Type) -> Reg {
        self.registers += 1;
        Reg { ty, number: self.registers - 1 }
    }

    pub(super) fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    pub(super) fn place(&mut self, label: impl fmt::Display) {
        writeln!(self.lines, "{label}:").expect("a string takes any text");
    }

    pub(super) fn line(&mut self, instruction: fmt::Arguments<'_>) {
        writeln!(self.lines, "\t{instruction};").expect("a string takes any text");
    }

    /// Changes between writing the usual lines and the cold ones.
    pub(super) fn switch(&mut self) {
        std::mem::swap(&mut self.lines, &mut self.cold_lines);
    }
}

/// Writes an instruction.
macro_rules! put {
    ($emitter:expr, $($instruction:tt)*) => {
        $emitter.text.line(format_args!($($instruction)*))
    };
}

/// Writes an instruction whose result goes to a new register, of this type, and gives the register.
macro_rules! make {
    ($emitter:expr, $ty:expr, $opcode:literal, $($operands:tt)*) => {{
        let result = $emitter.text.register($ty);
        $emitter.text.line(format_args!("{} {result}, {}", format_args!($opcode), format_args!($($operands)*)));
        result
    }};
}
pub(super) use {make, put};
