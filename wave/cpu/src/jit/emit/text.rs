//! Writes LLVM's text form. It knows nothing of waves.

use std::collections::{BTreeSet, HashSet};
use std::fmt::{self, Display, Formatter, Write};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Element {
    Int(u32),
    Float(u32),
    Pointer,
}

/// A scalar if it has one lane, else a vector.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ty {
    pub(super) element: Element,
    pub(super) lanes: u32,
}

pub(super) const I1: Ty = Ty::int(1);
pub(super) const I8: Ty = Ty::int(8);
pub(super) const I32: Ty = Ty::int(32);
pub(super) const I64: Ty = Ty::int(64);
pub(super) const PTR: Ty = Ty { element: Element::Pointer, lanes: 1 };

impl Ty {
    pub(super) const fn int(bits: u32) -> Ty {
        Ty { element: Element::Int(bits), lanes: 1 }
    }

    pub(super) fn times(self, lanes: u32) -> Ty {
        Ty { lanes, ..self }
    }

    pub(super) fn of(self, element: Element) -> Ty {
        Ty { element, ..self }
    }

    /// The bits of one lane.
    pub(super) fn bits(self) -> u32 {
        match self.element {
            Element::Int(bits) | Element::Float(bits) => bits,
            Element::Pointer => 64,
        }
    }

    /// This integer in every lane.
    pub(super) fn constant(self, value: impl Into<i128>) -> Operand {
        Operand { ty: self, name: Name::Ramp(value.into() as i64, 0) }
    }

    /// `stride` times the lane's number.
    pub(super) fn ramp(self, stride: i64) -> Operand {
        self.ramp_from(0, stride)
    }

    /// `first` plus `stride` times the lane's number.
    pub(super) fn ramp_from(self, first: i64, stride: i64) -> Operand {
        Operand { ty: self, name: Name::Ramp(first, stride) }
    }

    pub(super) const fn named(self, name: &'static str) -> Operand {
        Operand { ty: self, name: Name::Fixed(name) }
    }

    /// Its part of an intrinsic's name.
    pub(super) fn suffix(self) -> String {
        let vector = if self.lanes > 1 { format!("v{}", self.lanes) } else { String::new() };
        match self.element {
            Element::Int(bits) => format!("{vector}i{bits}"),
            Element::Float(bits) => format!("{vector}f{bits}"),
            Element::Pointer => format!("{vector}p0"),
        }
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.element {
            _ if self.lanes > 1 => write!(f, "<{} x {}>", self.lanes, self.times(1)),
            Element::Int(bits) => write!(f, "i{bits}"),
            Element::Float(16) => f.write_str("half"),
            Element::Float(32) => f.write_str("float"),
            Element::Float(_) => f.write_str("double"),
            Element::Pointer => f.write_str("ptr"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    Numbered(u32),
    Fixed(&'static str),
    /// Integers: the first lane's, and the step to the next.
    Ramp(i64, i64),
}

/// Prints with its type, or without under `{:#}`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Operand {
    pub(super) ty: Ty,
    name: Name,
}

impl Operand {
    /// One lane of a constant that is the same in all, or a scalar itself.
    pub(super) fn scalar(self) -> Operand {
        Operand { ty: self.ty.times(1), ..self }
    }

    /// Its value, if that is the same constant in every lane.
    pub(super) fn constant(self) -> Option<i64> {
        if let Name::Ramp(value, 0) = self.name { Some(value) } else { None }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !f.alternate() {
            write!(f, "{} ", self.ty)?;
        }
        let (bits, spare) = (self.ty.bits(), 64u32.saturating_sub(self.ty.bits()));
        match self.name {
            Name::Numbered(number) => write!(f, "%t{number}"),
            Name::Fixed(name) => f.write_str(name),
            Name::Ramp(0, 0) => f.write_str("zeroinitializer"),
            Name::Ramp(value, _) if self.ty.lanes == 1 => write!(f, "{}", value << spare >> spare),
            Name::Ramp(first, step) => {
                for lane in 0..i64::from(self.ty.lanes) {
                    let value = first.wrapping_add(step.wrapping_mul(lane)) << spare >> spare;
                    write!(f, "{}i{bits} {value}", if lane == 0 { "<" } else { "," })?;
                }
                f.write_str(">")
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Label(u32);

impl Display for Label {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "%l{}", self.0)
    }
}

/// Marks a branch whose first way is nearly always taken.
const LIKELY: &str = ", !prof !1";
/// Marks a load of memory that never changes.
pub(super) const INVARIANT: &str = ", !invariant.load !0";

/// The body of one function.
#[derive(Default)]
pub(super) struct Text {
    allocas: String,
    body: String,
    declarations: BTreeSet<String>,
    /// The values in which LLVM may find a bitwise blend of two others.
    blends: HashSet<Name>,
    names: u32,
    current: u32,
    pub(super) lines: u32,
}

/// A module of `functions`, which all have `attributes`, and those of group 1, which whoever compiles it adds.
pub(super) fn module(functions: &str, attributes: &str) -> String {
    let metadata = "!0 = !{}\n!1 = !{!\"branch_weights\", i32 2000, i32 1}\n";
    format!(
        "target triple = \"x86_64-unknown-linux-gnu\"\n{functions}{metadata}attributes #0 = {{ {attributes} }}\n"
    )
}

impl Text {
    /// The function, given its first line up to the attributes, after the intrinsics that it needs.
    pub(super) fn function(self, signature: &str) -> String {
        let declarations: String = self.declarations.into_iter().collect();
        format!("{declarations}{signature} #0 #1 {{\nl0:\n{}{}}}\n", self.allocas, self.body)
    }

    pub(super) fn line(&mut self, text: fmt::Arguments<'_>) {
        self.lines += 1;
        // Writing to a string cannot fail.
        let _ = writeln!(self.body, " {text}");
    }

    /// A name for a value that [`Text::define`] will give.
    pub(super) fn declare(&mut self, ty: Ty) -> Operand {
        self.names += 1;
        Operand { ty, name: Name::Numbered(self.names) }
    }

    pub(super) fn define(&mut self, result: Operand, text: fmt::Arguments<'_>) -> Operand {
        self.line(format_args!("{result:#} = {text}"));
        result
    }

    pub(super) fn value(&mut self, ty: Ty, text: fmt::Arguments<'_>) -> Operand {
        let result = self.declare(ty);
        self.define(result, text)
    }

    pub(super) fn alloca(&mut self, ty: impl Display, align: u32) -> Operand {
        let pointer = self.declare(PTR);
        let _ = writeln!(self.allocas, " {pointer:#} = alloca {ty}, align {align}");
        pointer
    }

    pub(super) fn label(&mut self) -> Label {
        self.names += 1;
        Label(self.names)
    }

    pub(super) fn current(&self) -> Label {
        Label(self.current)
    }

    pub(super) fn start(&mut self, label: Label) {
        self.current = label.0;
        let _ = writeln!(self.body, "l{}:", label.0);
    }

    pub(super) fn jump(&mut self, target: Label) {
        self.line(format_args!("br label {target}"));
    }

    pub(super) fn branch(&mut self, condition: Operand, if_set: Label, if_clear: Label) {
        self.line(format_args!("br {condition}, label {if_set}, label {if_clear}"));
    }

    /// Goes on if `condition` holds, as it is expected to, and otherwise goes to `other`.
    pub(super) fn expect(&mut self, condition: Operand, other: Label) {
        let next = self.label();
        self.line(format_args!("br {condition}, label {next}, label {other}{LIKELY}"));
        self.start(next);
    }

    /// Goes on if `condition` holds, and otherwise goes to `other`.
    pub(super) fn require(&mut self, condition: Operand, other: Label) {
        let next = self.label();
        self.branch(condition, next, other);
        self.start(next);
    }

    pub(super) fn switch(
        &mut self,
        key: Operand,
        default: Label,
        cases: impl IntoIterator<Item = (u64, Label)>,
    ) {
        let cases: String = cases
            .into_iter()
            .map(|(case, target)| format!(" {}, label {target}", key.ty.constant(case)))
            .collect();
        self.line(format_args!("switch {key}, label {default} [{cases} ]"));
    }

    pub(super) fn phi(&mut self, arriving: &[(Operand, Label)]) -> Operand {
        let list: Vec<_> =
            arriving.iter().map(|(value, from)| format!("[{value:#}, {from}]")).collect();
        self.value(arriving[0].0.ty, format_args!("phi {} {}", arriving[0].0.ty, list.join(", ")))
    }

    pub(super) fn binary(&mut self, op: &str, x: Operand, y: Operand) -> Operand {
        match (op, x.constant(), y.constant()) {
            ("add" | "or" | "xor" | "shl" | "lshr", _, Some(0)) | ("mul", _, Some(1)) => x,
            ("add" | "or", Some(0), _) => y,
            _ => {
                let result = self.value(x.ty, format_args!("{op} {x}, {y:#}"));
                if matches!(op, "or" | "xor") && x.ty.lanes > 1 && matches!(x.ty.bits(), 32 | 64) {
                    self.blends.insert(result.name);
                }
                result
            }
        }
    }

    pub(super) fn with_constant(
        &mut self,
        op: &str,
        x: Operand,
        constant: impl Into<i128>,
    ) -> Operand {
        self.binary(op, x, x.ty.constant(constant))
    }

    /// `predicate` includes `icmp` or `fcmp`.
    pub(super) fn compare(&mut self, predicate: &str, x: Operand, y: Operand) -> Operand {
        self.value(I1.times(x.ty.lanes), format_args!("{predicate} {x}, {y:#}"))
    }

    pub(super) fn select(
        &mut self,
        condition: Operand,
        if_set: Operand,
        if_clear: Operand,
    ) -> Operand {
        let [if_set, if_clear] = [if_set, if_clear].map(|arm| self.kept_apart(arm));
        self.value(if_set.ty, format_args!("select {condition}, {if_set}, {if_clear}"))
    }

    /// Keeps a blend from being merged into a `select`. Where that gives a masked `vpternlog` with an operand in
    /// memory, LLVM (15 to 22 at least) reorders the operands and gets the truth table wrong.
    fn kept_apart(&mut self, arm: Operand) -> Operand {
        if !self.blends.contains(&arm.name) {
            return arm;
        }
        let float = self.float(arm);
        let fenced = self.elementwise("arithmetic.fence", &[float]);
        self.cast("bitcast", fenced, arm.ty)
    }

    pub(super) fn cast(&mut self, op: &str, value: Operand, ty: Ty) -> Operand {
        if value.ty == ty {
            return value;
        }
        let result = self.value(ty, format_args!("{op} {value} to {ty}"));
        if op == "bitcast" && ty.lanes == value.ty.lanes && self.blends.contains(&value.name) {
            self.blends.insert(result.name);
        }
        result
    }

    /// The same bits as integers.
    pub(super) fn int(&mut self, value: Operand) -> Operand {
        self.cast("bitcast", value, value.ty.of(Element::Int(value.ty.bits())))
    }

    /// The same bits as floats.
    pub(super) fn float(&mut self, value: Operand) -> Operand {
        self.cast("bitcast", value, value.ty.of(Element::Float(value.ty.bits())))
    }

    /// Integers of `bits` bits, cut or extended with zeroes.
    pub(super) fn resize(&mut self, value: Operand, bits: u32) -> Operand {
        let (value, ty) = (self.int(value), value.ty.of(Element::Int(bits)));
        match value.constant() {
            Some(constant) if value.ty.bits() <= 64 => {
                ty.constant(constant as u64 & u64::MAX >> (64 - value.ty.bits()))
            }
            _ => self.cast(if bits < value.ty.bits() { "trunc" } else { "zext" }, value, ty),
        }
    }

    /// Integers of `bits` bits, extended with their sign.
    pub(super) fn sign_extend(&mut self, value: Operand, bits: u32) -> Operand {
        let (ty, spare) = (value.ty.of(Element::Int(bits)), 64 - value.ty.bits());
        value.constant().map_or_else(
            || self.cast("sext", value, ty),
            |constant| ty.constant(constant << spare >> spare),
        )
    }

    pub(super) fn splat(&mut self, value: Operand, lanes: u32) -> Operand {
        let ty = value.ty.times(lanes);
        if let Some(constant) = value.constant() {
            return ty.constant(constant);
        }
        if lanes == 1 {
            return value;
        }
        let one = self.value(ty, format_args!("insertelement {ty} poison, {value}, i32 0"));
        self.value(
            ty,
            format_args!("shufflevector {one}, {ty} poison, {}", I32.times(lanes).constant(0)),
        )
    }

    pub(super) fn lane(&mut self, vector: Operand, lane: u32) -> Operand {
        self.value(vector.ty.times(1), format_args!("extractelement {vector}, i32 {lane}"))
    }

    /// The lanes of `x` and then `y` that `picks` names.
    pub(super) fn shuffle(
        &mut self,
        x: Operand,
        y: Operand,
        picks: impl IntoIterator<Item = u32>,
    ) -> Operand {
        let picks: Vec<_> = picks.into_iter().map(|pick| format!("i32 {pick}")).collect();
        let lanes = picks.len() as u32;
        self.value(
            x.ty.times(lanes),
            format_args!("shufflevector {x}, {y}, {} <{}>", I32.times(lanes), picks.join(",")),
        )
    }

    /// `pointer` plus `index` elements. A narrow index is signed.
    pub(super) fn element(&mut self, element: Ty, pointer: Operand, index: Operand) -> Operand {
        if index.constant() == Some(0) && index.ty.lanes == 1 {
            return pointer;
        }
        self.value(
            PTR.times(index.ty.lanes),
            format_args!("getelementptr {element}, {pointer}, {index}"),
        )
    }

    /// `pointer` plus a number of bytes.
    pub(super) fn offset(&mut self, pointer: Operand, bytes: impl Into<i128>) -> Operand {
        self.element(I8, pointer, I64.constant(bytes))
    }

    pub(super) fn load(&mut self, ty: Ty, pointer: Operand) -> Operand {
        self.value(ty, format_args!("load {ty}, {pointer}, align 1"))
    }

    pub(super) fn store(&mut self, value: Operand, pointer: Operand) {
        self.line(format_args!("store {value}, {pointer}, align 1"));
    }

    /// Calls `llvm.` and `name`, which includes the types that it is made for.
    pub(super) fn intrinsic(
        &mut self,
        name: &str,
        result: Option<Ty>,
        args: &[Operand],
    ) -> Operand {
        let list =
            |item: fn(&Operand) -> String| args.iter().map(item).collect::<Vec<_>>().join(", ");
        let callee = format!("{} @llvm.{name}", result.map_or("void".into(), |ty| ty.to_string()));
        self.declarations.insert(format!("declare {callee}({})\n", list(|arg| arg.ty.to_string())));
        let call = format_args!("call {callee}({})", list(Operand::to_string));
        match result {
            Some(ty) => self.value(ty, call),
            None => {
                self.line(call);
                I1.constant(0)
            }
        }
    }

    /// Calls an intrinsic whose result has the type of its first operand.
    pub(super) fn elementwise(&mut self, name: &str, args: &[Operand]) -> Operand {
        self.intrinsic(&format!("{name}.{}", args[0].ty.suffix()), Some(args[0].ty), args)
    }
}
