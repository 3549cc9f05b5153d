//! Matrix multiply-adds of a whole wave.

use crate::{Type, named_enum};

named_enum! {
    /// The format of a matrix's elements. Narrow ones are packed into words, the first in the lowest bits.
    Element {
        F16 = "f16",
        Bf16 = "bf16",
        F32 = "f32",
        F64 = "f64",
        I8 = "i8",
        U8 = "u8",
        /// Only ever a total.
        I32 = "i32",
    }
}

impl Element {
    /// How wide an element is.
    pub const fn bits(self) -> u32 {
        match self {
            Element::I8 | Element::U8 => 8,
            Element::F16 | Element::Bf16 => 16,
            Element::F32 | Element::I32 => 32,
            Element::F64 => 64,
        }
    }

    /// The format in which products of such elements are summed.
    pub const fn total(self) -> Element {
        match self {
            Element::F16 | Element::Bf16 | Element::F32 => Element::F32,
            Element::F64 => Element::F64,
            Element::I8 | Element::U8 | Element::I32 => Element::I32,
        }
    }
}

/// The shape of `A * B + C`, for one or more independent *blocks* with square results.
///
/// The lanes form groups of [`side`](Product::side). Group `block + blocks * part` has a run of the columns of A, with a
/// row in each lane, and the same run of the rows of B, with a column in each lane. Other groups' factors are ignored.
///
/// Each lane has some [items](Product::items) of its column of C and of the result; [`Product::row`] says which. A sum
/// starts from C and takes the products in order, part by part, each with one fused multiply-add.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// The formats of A and of B. They have the same width and the same total.
    pub elements: [Element; 2],
    /// The rows and the columns of a block's result: 4, 16 or 32.
    pub side: u8,
    /// How many blocks there are.
    pub blocks: u8,
    /// How many groups share the factors of one block.
    pub parts: u8,
    /// How many operands each factor takes.
    pub words: u8,
    /// How many consecutive rows of the results a group has before the next group's turn.
    pub turn: u8,
    /// Whether an element of A that is [`Product::HOLE`] stands for a product that is left out. Only for `f32`.
    pub has_holes: bool,
}

impl Product {
    /// See [`Product::has_holes`]. It is a NaN.
    pub const HOLE: u32 = u32::MAX;
    /// The most elements that a lane has of one factor.
    pub const MAX_RUN: u32 = 32;

    /// The type of the operands and of the results.
    pub const fn ty(self) -> Type {
        if matches!(self.elements[0], Element::F64) { Type::B64 } else { Type::B32 }
    }

    /// How many elements a lane has of each factor.
    pub const fn run(self) -> u32 {
        self.words as u32 * self.ty().bits() / self.elements[0].bits()
    }

    /// How many elements a lane has of C, and of the result.
    pub const fn items(self, wave_size: u32) -> u32 {
        self.side as u32 * self.side as u32 * self.blocks as u32 / wave_size
    }

    /// The row that the lanes of `group` have as their `item`. The rows of all blocks are counted together.
    pub const fn row(self, wave_size: u32, group: u32, item: u32) -> u32 {
        let (groups, turn) = (wave_size / self.side as u32, self.turn as u32);
        (group + groups * (item / turn)) * turn + item % turn
    }

    pub(crate) fn is_valid(self, wave_size: u32) -> bool {
        let [a, b] = self.elements;
        let [side, blocks, parts, turn] =
            [self.side, self.blocks, self.parts, self.turn].map(u32::from);
        (a.bits(), a.total()) == (b.bits(), b.total())
            && a != Element::I32
            && matches!(side, 4 | 16 | 32)
            && [blocks, parts, turn, self.items(wave_size)]
                .iter()
                .all(|count| count.is_power_of_two())
            && side * blocks * parts <= wave_size
            && turn <= self.items(wave_size).min(side)
            && (1..=Self::MAX_RUN).contains(&self.run())
            && (a == Element::F32 || !self.has_holes)
    }
}
