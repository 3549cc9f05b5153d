//! Addresses as sums: a constant, and values times constants.

use smallvec::SmallVec;

use crate::{Alu, Function, Type, Value};

/// How many operations of an address to look through.
const MAX_STEPS: u32 = 24;

/// How a term's value becomes as wide as the address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extension {
    /// It already is.
    None,
    /// With zeroes.
    Zero,
    /// With its sign.
    Sign,
}

/// A value, extended, times a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term {
    /// The value.
    pub value: Value,
    /// How it is extended.
    pub extension: Extension,
    /// What it is then multiplied by.
    pub scale: i64,
}

/// An address, which wraps at the width of its type.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// In a canonical order, so that equal sums compare equal.
    pub terms: SmallVec<[Term; 3]>,
    /// The constant.
    pub offset: i64,
}

impl Address {
    /// Takes `address` apart. Uniform parts stay whole, since they cost nothing for each lane.
    pub fn of(function: &Function, address: Value) -> Address {
        let mut this = Address::default();
        this.add(function, address, 1, &mut 0);
        this.terms.sort_unstable();
        this.offset = function[address].ty.signed(this.offset as u64);
        this
    }

    fn add(&mut self, function: &Function, value: Value, scale: i64, steps: &mut u32) {
        let inst = &function[value];
        if let Some(bits) = function.constant(value) {
            self.offset = self.offset.wrapping_add(scale.wrapping_mul(bits as i64));
            return;
        }
        let constant = inst.args.get(1).and_then(|&arg| function.constant(arg));
        let term = |value, extension, scale: i64| Term {
            value,
            extension,
            scale: inst.ty.signed(scale as u64),
        };
        let is_disjoint = || function[inst.args[0]].ones & function[inst.args[1]].ones == 0;
        *steps += 1;
        let crate::Op::Alu(op) = inst.op else {
            return self.terms.push(term(value, Extension::None, scale));
        };
        match (op, constant) {
            (Alu::Add, Some(_)) if *steps <= MAX_STEPS => {
                inst.args.iter().for_each(|&arg| self.add(function, arg, scale, steps))
            }
            _ if !inst.varying || *steps > MAX_STEPS => {
                self.terms.push(term(value, Extension::None, scale))
            }
            (Alu::Add, _) => {
                inst.args.iter().for_each(|&arg| self.add(function, arg, scale, steps))
            }
            (Alu::Or, Some(_)) if is_disjoint() => {
                inst.args.iter().for_each(|&arg| self.add(function, arg, scale, steps))
            }
            (Alu::Sub, _) => {
                self.add(function, inst.args[0], scale, steps);
                self.add(function, inst.args[1], scale.wrapping_neg(), steps);
            }
            (Alu::Mul, Some(factor)) => {
                self.add(function, inst.args[0], scale.wrapping_mul(factor as i64), steps)
            }
            (Alu::Shl, Some(count)) => {
                self.add(function, inst.args[0], scale << (count as u32 % inst.ty.bits()), steps)
            }
            (Alu::Zext, _) => self.terms.push(term(inst.args[0], Extension::Zero, scale)),
            (Alu::Sext, _) => self.terms.push(term(inst.args[0], Extension::Sign, scale)),
            (Alu::Pack, _) => self
                .terms
                .extend([0, 1].map(|i| term(inst.args[i], Extension::Zero, scale << (32 * i)))),
            _ => self.terms.push(term(value, Extension::None, scale)),
        }
    }
}

impl Term {
    /// A bound on the term's magnitude.
    pub fn magnitude(&self, function: &Function) -> u64 {
        let inst = &function[self.value];
        let largest = if self.extension == Extension::Sign {
            inst.ones.min(Type::B32.ones() / 2 + 1)
        } else {
            inst.ones
        };
        largest.saturating_mul(self.scale.unsigned_abs())
    }
}
