//! Types and operations.

use crate::{Alu, Product, named_enum};

named_enum! {
    /// The width of a value.
    Type {
        Bool = "bool",
        B32 = "b32",
        B64 = "b64",
    }
}

impl Type {
    /// How many bits a value has.
    pub const fn bits(self) -> u32 {
        match self {
            Type::Bool => 1,
            Type::B32 => 32,
            Type::B64 => 64,
        }
    }

    /// The value with every bit set.
    pub const fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// `bits` read as a signed number of this width.
    pub const fn signed(self, bits: u64) -> i64 {
        (bits << (64 - self.bits())) as i64 >> (64 - self.bits())
    }
}

named_enum! {
    /// How much memory one lane reads or writes.
    Width {
        B8 = "8",
        B16 = "16",
        B32 = "32",
        B64 = "64",
    }
}

impl Width {
    /// The size in bytes.
    pub const fn bytes(self) -> u32 {
        1 << self as u32
    }

    /// The type that carries it. Narrow loads fill the upper bits with zeroes.
    pub const fn ty(self) -> Type {
        if matches!(self, Width::B64) { Type::B64 } else { Type::B32 }
    }

    /// The value with every bit set.
    pub const fn ones(self) -> u64 {
        u64::MAX >> (64 - 8 * self.bytes())
    }
}

named_enum! {
    /// Where an address points.
    Space {
        /// Device or host memory, by 64-bit address.
        Global = "global",
        /// The workgroup's memory, by 32-bit address. Out of range, loads give 0 and stores do nothing.
        Lds = "lds",
        /// The lane's own memory, by 32-bit address.
        Private = "private",
        /// Any of the three, by the upper half of a 64-bit address; see [`LDS_APERTURE`](crate::LDS_APERTURE).
        Flat = "flat",
    }
}

impl Space {
    /// The type of an address.
    pub const fn address_type(self) -> Type {
        match self {
            Space::Global | Space::Flat => Type::B64,
            Space::Lds | Space::Private => Type::B32,
        }
    }
}

named_enum! {
    /// A half of a 16-byte load or store that others must see whole. The upper is the next access after the lower.
    Half {
        Lower = "lower",
        Upper = "upper",
    }
}

/// What a load, store or atomic operation touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// Where.
    pub space: Space,
    /// How much, per lane. No alignment is required.
    pub width: Width,
    /// Whether a load must see what other workgroups and the host have stored by now. For a store or an atomic operation, whether the
    /// wave has just waited for its earlier stores, which may have been to release them.
    pub coherent: bool,
    /// Whether it is part of a larger access.
    pub half: Option<Half>,
    /// The machine instruction's offset in its code object. Accesses that share it have no order among themselves.
    pub pc: u32,
}

named_enum! {
    /// What an atomic operation stores; see [`eval_atomic`](crate::eval_atomic).
    AtomicOp {
        Swap = "swap",
        /// Takes the expected value as a fourth operand.
        CompareSwap = "cmpswap",
        Add = "add",
        Sub = "sub",
        SMin = "smin",
        UMin = "umin",
        SMax = "smax",
        UMax = "umax",
        And = "and",
        Or = "or",
        Xor = "xor",
        /// Counts up to the operand, then starts again from 0.
        Inc = "inc",
        /// Counts down to 0, then starts again from the operand.
        Dec = "dec",
        FAdd = "fadd",
        FMin = "fmin",
        FMax = "fmax",
    }
}

named_enum! {
    /// A dimension of the grid.
    Axis {
        X = "x",
        Y = "y",
        Z = "z",
    }
}

/// Something that a wave knows from its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The lanes that hold a work-item.
    Exec,
    /// The lane's number in its wave.
    LaneId,
    /// The work-item's place in its workgroup.
    LocalId(Axis),
    /// The workgroup's place in the grid.
    WorkgroupId(Axis),
    /// The wave's number in its workgroup.
    WaveId,
    /// How many waves the workgroup has.
    WaveCount,
    /// The address of a segment.
    Address(Segment),
}

impl Input {
    /// The input's type.
    pub const fn ty(self) -> Type {
        match self {
            Input::Exec => Type::Bool,
            Input::Address(_) => Type::B64,
            _ => Type::B32,
        }
    }

    /// Whether it differs between lanes.
    pub const fn is_varying(self) -> bool {
        matches!(self, Input::Exec | Input::LaneId | Input::LocalId(_))
    }
}

named_enum! {
    /// A block of global memory that comes with the dispatch.
    Segment {
        /// The kernel's arguments. Read-only.
        Kernarg = "kernarg",
        /// The AQL dispatch packet. Read-only.
        Packet = "packet",
        /// The `amd_queue_t`, and after it the [grid's barriers](crate::GRID_BARRIERS).
        Queue = "queue",
        /// The loaded code object.
        Image = "image",
        /// Where address 0 of a [displaced](crate::passes::displace) kernel really is. It has no contents.
        View = "view",
    }
}

/// What an instruction does. Operands are given in brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// These bits.
    Const(u64),
    /// Any bits: a register that was never written.
    Undef,
    /// Something known from the wave's start.
    Input(Input),
    /// The contents of a read-only segment at a byte offset.
    Fixed(Segment, u16, Width),
    /// One operand for each predecessor of the block, in their order.
    Phi,
    /// A pure lane-wise operation.
    Alu(Alu),
    /// (mask, new, old): a write to a register by the lanes of the mask. It computes the same as `select`.
    Merge,
    /// (mask, value): a read of a register by the lanes of the mask. Other lanes get any bits.
    Within,
    /// (mask): the mask as a uniform integer with one bit a lane.
    Ballot,
    /// (uniform bits): the reverse of `Ballot`.
    LaneBit,
    /// (mask): whether any lane is set.
    Any,
    /// (value, uniform lane): one lane's value. The lane is taken modulo the wave size.
    ReadLane,
    /// (mask, value): the value of the mask's first lane, or any bits if it has none.
    ReadFirst,
    /// (value, lane): in each lane, the value of the lane that it names, modulo the wave size.
    Shuffle,
    /// (mask, value, lane): each lane of the mask sends its value to the lane that it names. The highest sender wins,
    /// and a lane with none gets 0.
    Scatter,
    /// (the words of A, those of B, the items of C): a matrix multiply-add. Its own result only serves to name it.
    Product(Product),
    /// (product): an item of its result. It is in the product's block, before any other product or pause.
    Item(u8),
    /// (mask, address). Lanes outside the mask get any bits of the access's width.
    Load(Access),
    /// (mask, address, data). Of lanes with the same address, any one wins.
    Store(Access),
    /// (mask, address, data, and the expected value of a compare-and-swap). Gives what was there before.
    Atomic(AtomicOp, Access),
    /// (mask, address): a hint that global memory there will be wanted soon. It never faults.
    Prefetch,
    /// Orders the wave's earlier accesses before its later ones, for everyone who looks.
    Fence,
    /// Waits for every wave of the workgroup that has not exited.
    Barrier,
    /// The wave may be waiting for someone else, who must get to run.
    Yield,
    /// The wave is waiting for someone else, who should run now.
    Sleep,
    /// A counter of real time, at 100 MHz.
    Clock,
}

impl Op {
    /// Whether the result depends on the operands alone, so that the instruction may be moved and shared.
    pub const fn is_pure(self) -> bool {
        !matches!(self, Op::Phi | Op::Load(_) | Op::Clock | Op::Product(_) | Op::Item(_))
            && !self.has_effect()
    }

    /// Whether the instruction must stay even if nothing uses its result.
    pub const fn has_effect(self) -> bool {
        matches!(self, Op::Load(Access { coherent: true, .. }) | Op::Atomic(..))
            || !self.has_result()
    }

    /// Whether there is a result to use.
    pub const fn has_result(self) -> bool {
        !matches!(self, Op::Store(_) | Op::Prefetch | Op::Fence) && !self.pauses()
    }

    /// Whether other waves may run before the next instruction does.
    pub const fn pauses(self) -> bool {
        matches!(self, Op::Barrier | Op::Yield | Op::Sleep)
    }

    /// The memory that it touches.
    pub const fn access(self) -> Option<Access> {
        match self {
            Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) => Some(access),
            _ => None,
        }
    }

    /// Whether the result differs between lanes, given whether any operand does.
    pub const fn is_varying(self, operand_is_varying: bool) -> bool {
        match self {
            Op::Input(input) => input.is_varying(),
            Op::Ballot | Op::Any | Op::ReadLane | Op::ReadFirst | Op::Product(_) => false,
            Op::LaneBit
            | Op::Scatter
            | Op::Item(_)
            | Op::Prefetch
            | Op::Store(_)
            | Op::Atomic(..) => true,
            Op::Load(Access { space: Space::Private | Space::Flat, .. }) => true,
            _ => operand_is_varying,
        }
    }
}
