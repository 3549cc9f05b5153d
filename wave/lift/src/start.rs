//! What a wave finds in its registers when it starts.

use amd_common::descriptor::UserSgpr;
use rustc_hash::FxHashSet;
use wave_decode::sreg;
use wave_ir::{Axis, Builder, Expr, Input, Op, Segment, Type, Width};

use crate::Program;
use crate::bits::pack_halves;
use crate::memory::SCRATCH_RESOURCE;
use crate::mode::Mode;
use crate::registers::{Register, Registers};
use crate::wave::Wave;

/// Where the dispatch packet has the private bytes of a work-item.
const PRIVATE_SIZE_OFFSET: u16 = 24;

impl<'b> Wave<'b> {
    pub(crate) fn start(b: &'b Builder, program: &'b Program<'b>) -> Wave<'b> {
        let (registers, mode) = (
            Registers::new(b),
            Mode::at_start(&program.descriptor, program.source.processor.version.major),
        );
        let mut wave = Wave {
            b,
            program,
            registers,
            mode,
            pc: program.entry,
            block: wave_ir::Block::ENTRY,
            may_refuse: false,
            just_waited: false,
            has_drained: false,
            quotients: FxHashSet::default(),
        };
        wave.registers.set(Register::EXEC, b.input(Input::Exec));
        // Code for 32 lanes may still read all 64 bits of EXEC.
        wave.registers.set(Register::scalar(sreg::EXEC_HI.into()), b.b32(0));
        wave.set_user_sgprs();
        wave.set_system_sgprs();
        wave.set_work_item_ids();
        wave
    }

    /// Arguments are never preloaded: a kernel that asks for that starts with code that loads them.
    fn set_user_sgprs(&mut self) {
        let b = self.b;
        let address = |segment| {
            let address = b.input(Input::Address(segment));
            vec![address.lo(), address.hi()]
        };
        for (input, first) in self.program.descriptor.user_sgprs() {
            let words = match input {
                UserSgpr::PrivateSegmentBuffer => SCRATCH_RESOURCE.map(|word| b.b32(word)).into(),
                UserSgpr::DispatchPointer => address(Segment::Packet),
                UserSgpr::QueuePointer => address(Segment::Queue),
                UserSgpr::KernargPointer => address(Segment::Kernarg),
                UserSgpr::DispatchId | UserSgpr::FlatScratchInit => vec![b.b32(0); 2],
                UserSgpr::PrivateSegmentSize => {
                    vec![b.inst(
                        Op::Fixed(Segment::Packet, PRIVATE_SIZE_OFFSET, Width::B32),
                        Type::B32,
                        &[],
                    )]
                }
            };
            self.set_scalars(first, words);
        }
    }

    fn set_system_sgprs(&mut self) {
        let (b, descriptor) = (self.b, self.program.descriptor);
        let axes = Axis::ALL
            .iter()
            .zip(descriptor.enables_workgroup_ids())
            .filter(|(_, enabled)| *enabled);
        let mut words: Vec<_> = axes.map(|(&axis, _)| b.input(Input::WorkgroupId(axis))).collect();
        if descriptor.enables_workgroup_info() {
            words.push(
                (b.input(Input::WaveId).equals(0).to_bit() << 31) | b.input(Input::WaveCount),
            );
        }
        if descriptor.enables_private_segment() {
            // Each wave's private memory is a space of its own, which starts at 0.
            words.push(b.b32(0));
        }
        self.set_scalars(descriptor.user_sgpr_count(), words);
        if self.program.source.processor.architected_workgroup_ids {
            let [x, y, z] =
                [Axis::X, Axis::Y, Axis::Z].map(|axis| b.input(Input::WorkgroupId(axis)));
            // Compilers take the whole register for y if they have not asked for z.
            let y_and_z = if descriptor.enables_workgroup_ids()[2] { pack_halves(y, z) } else { y };
            self.set_scalars(
                u32::from(sreg::TTMP0) + 7,
                vec![y_and_z, b.input(Input::WaveId) << 25, x],
            );
        }
    }

    fn set_work_item_ids(&mut self) {
        let axes = &Axis::ALL[..self.program.descriptor.workitem_id_count() as usize];
        let ids = (0..).zip(axes.iter().map(|&axis| self.b.input(Input::LocalId(axis))));
        if self.program.source.processor.packed_workitem_ids {
            let packed = ids.fold(self.b.b32(0), |packed, (i, id)| packed | (id << (10 * i)));
            self.registers.set(Register::vector(0), packed);
        } else {
            ids.for_each(|(i, id)| self.registers.set(Register::vector(i), id));
        }
    }

    fn set_scalars(&mut self, first: u32, words: Vec<Expr<'b>>) {
        (first..)
            .zip(words)
            .for_each(|(number, word)| self.registers.set(Register::scalar(number), word));
    }
}
