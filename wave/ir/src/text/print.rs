//! Printing.

use std::fmt::{self, Display, Formatter};

use crate::{Access, Function, Input, Op, Product, Terminator};

impl Display for Input {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Input::Exec => write!(f, "exec"),
            Input::LaneId => write!(f, "lane_id"),
            Input::LocalId(axis) => write!(f, "local_id.{axis}"),
            Input::WorkgroupId(axis) => write!(f, "workgroup_id.{axis}"),
            Input::WaveId => write!(f, "wave_id"),
            Input::WaveCount => write!(f, "wave_count"),
            Input::Address(segment) => write!(f, "address.{segment}"),
        }
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}{}", self.space, self.width, if self.coherent { ".coherent" } else { "" })?;
        self.half.map_or(Ok(()), |half| write!(f, ".{half}"))?;
        write!(f, "@{:#x}", self.pc)
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = match self {
            Op::Const(bits) => return write!(f, "{bits:#x}"),
            Op::Input(input) => return write!(f, "{input}"),
            Op::Fixed(segment, offset, width) => {
                return write!(f, "fixed.{segment}.{width}@{offset:#x}");
            }
            Op::Load(access) => return write!(f, "load.{access}"),
            Op::Store(access) => return write!(f, "store.{access}"),
            Op::Atomic(op, access) => return write!(f, "atomic.{op}.{access}"),
            Op::Product(Product {
                elements: [a, b],
                side,
                blocks,
                parts,
                words,
                turn,
                has_holes,
            }) => {
                let holes = if *has_holes { ".holes" } else { "" };
                return write!(f, "product.{a}.{b}.{side}.{blocks}.{parts}.{words}.{turn}{holes}");
            }
            Op::Item(item) => return write!(f, "item.{item}"),
            Op::Alu(op) => op.name(),
            Op::Undef => "undef",
            Op::Phi => "phi",
            Op::Merge => "merge",
            Op::Within => "within",
            Op::Ballot => "ballot",
            Op::LaneBit => "lane_bit",
            Op::Any => "any",
            Op::ReadLane => "read_lane",
            Op::ReadFirst => "read_first",
            Op::Shuffle => "shuffle",
            Op::Scatter => "scatter",
            Op::Prefetch => "prefetch",
            Op::Fence => "fence",
            Op::Barrier => "barrier",
            Op::Yield => "yield",
            Op::Sleep => "sleep",
            Op::Clock => "clock",
        };
        f.write_str(name)
    }
}

impl Display for Terminator {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Terminator::Jump(target) => write!(f, "jump {target}"),
            Terminator::Branch(condition, [taken, other]) => {
                write!(f, "branch {condition}, {taken}, {other}")
            }
            Terminator::Switch(key, cases, default) => {
                write!(f, "switch {key}, {default}")?;
                cases.iter().try_for_each(|(case, target)| write!(f, ", {case:#x}: {target}"))
            }
            Terminator::Exit => write!(f, "exit"),
            Terminator::Trap(trap, pc) => write!(f, "trap.{trap}@{pc:#x}"),
        }
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "wave {}", self.wave_size)?;
        for block in self.blocks() {
            writeln!(f, "{block}:")?;
            for value in self.values_in(block) {
                let inst = &self[value];
                write!(f, "  ")?;
                if inst.op.has_result() {
                    write!(f, "{value}: {}{} = ", inst.ty, if inst.varying { "*" } else { "" })?;
                }
                write!(f, "{}", inst.op)?;
                for (i, arg) in inst.args.iter().enumerate() {
                    write!(f, "{} {arg}", if i > 0 { "," } else { "" })?;
                }
                writeln!(f)?;
            }
            writeln!(f, "  {}", self.terminator(block))?;
        }
        Ok(())
    }
}
