//! Walks a kernel's graph and lifts each block.

use rustc_hash::FxHashMap;
use wave_ir::cfg::reverse_post_order;
use wave_ir::{Block, Builder, Terminator, Trap, Type};

use crate::graph::{Graph, Node};
use crate::mode::Mode;
use crate::registers::Register;
use crate::routine::{BasicBlock, Condition, Exit, Target};
use crate::wave::{VCC, Wave};
use crate::{Cause, Gap, Lifted, Program, Reason};

/// With `survey`, no gap is an error, and the function is of no use.
pub(crate) fn lift(program: &Program<'_>, survey: bool) -> Result<Lifted, Reason> {
    let graph = Graph::new(program)?;
    let order = reverse_post_order(graph.successors.len(), graph.entry, |node| {
        graph.successors[node].iter().copied()
    });
    let b = Builder::new(program.descriptor.wave_size());
    let mut blocks = vec![Block::ENTRY; graph.successors.len()];
    order.iter().for_each(|&node| blocks[node] = b.add_block());
    let mut is_header = vec![false; blocks.len()];
    for (node, &next) in
        order.iter().flat_map(|&node| graph.successors[node].iter().map(move |next| (node, next)))
    {
        is_header[next] |= blocks[next] <= blocks[node];
    }

    let mut walk = Walk {
        graph: &graph,
        blocks,
        end: b.add_block(),
        modes: FxHashMap::default(),
        wave: Wave::start(&b, program),
        survey,
        gaps: Vec::new(),
    };
    walk.leave(Block::ENTRY, Terminator::Jump(walk.blocks[graph.entry]))
        .map_err(Reason::Instruction)?;
    for node in order {
        let block = walk.blocks[node];
        if is_header[node] {
            walk.wave.registers.enter_loop(block);
        } else if !walk.wave.registers.enter(block) {
            continue;
        }
        if let Err(gap) = walk.lift_node(node) {
            if !(survey || graph.is_speculative(node)) || gap.cause == Cause::AmbiguousMode {
                return Err(Reason::Instruction(gap));
            }
            b.terminate(walk.wave.block, Terminator::Trap(Trap::Unsupported, gap.offset));
            walk.gaps.push(gap);
        }
    }
    walk.wave.registers.fill_phis();
    let gaps = walk.gaps;
    Ok(Lifted { function: b.finish(), gaps, calls_pointers: graph.calls_pointers })
}

struct Walk<'a> {
    graph: &'a Graph,
    /// The block of each node.
    blocks: Vec<Block>,
    /// The one block that exits, so that all ways meet there.
    end: Block,
    /// The mode in which each block starts.
    modes: FxHashMap<Block, Mode>,
    wave: Wave<'a>,
    survey: bool,
    gaps: Vec<Gap>,
}

impl Walk<'_> {
    fn lift_node(&mut self, node: Node) -> Result<(), Gap> {
        let (b, block) = (self.wave.b, self.blocks[node]);
        b.append_to(block);
        self.wave.block = block;
        self.wave.mode = *self.modes.entry(block).or_insert(self.wave.mode);
        let terminator = if node == Graph::DISPATCHER {
            let cases = self
                .graph
                .dispatch
                .iter()
                .map(|(&address, &node)| (address, self.blocks[node]))
                .collect();
            self.dispatch(cases)
        } else {
            let (_, code) = self.graph.code(node);
            for (offset, inst) in &code.insts {
                if self.wave.execute(*offset, inst).is_none() {
                    let gap = Gap { offset: *offset, cause: Cause::Unsupported(inst.to_string()) };
                    if !self.survey {
                        return Err(gap);
                    }
                    self.gaps.push(gap);
                }
                if std::mem::take(&mut self.wave.may_refuse) && !self.survey {
                    self.gaps.push(Gap {
                        offset: *offset,
                        cause: Cause::Unsupported(format!("{inst} on such an image")),
                    });
                }
            }
            self.lift_exit(node, code)?
        };
        self.leave(self.wave.block, terminator)
    }

    fn lift_exit(&mut self, node: Node, code: &BasicBlock) -> Result<Terminator, Gap> {
        let successor = |i: usize| self.blocks[self.graph.successors[node][i]];
        let wave = &mut self.wave;
        wave.pc = code.exit_offset;
        let unsupported = || Gap {
            offset: code.exit_offset,
            cause: Cause::Unsupported("a jump through this operand".into()),
        };
        let (address, target) = match code.exit {
            Exit::Goto(_) => return Ok(Terminator::Jump(successor(0))),
            Exit::Branch(condition, _) => {
                let condition = match condition {
                    Condition::Scc => wave.registers.get(Register::SCC),
                    Condition::Vcc => wave.read_mask(VCC).ok_or_else(unsupported)?.any(),
                    Condition::Exec => wave.exec(),
                };
                return Ok(Terminator::Branch(condition.value(), [successor(0), successor(1)]));
            }
            Exit::End => return Ok(Terminator::Jump(self.end)),
            Exit::Abort => return Ok(Terminator::Trap(Trap::Abort, code.exit_offset)),
            Exit::Nowhere => return Ok(Terminator::Trap(Trap::BadJump, code.exit_offset)),
            Exit::Invalid(ref gap) => return Err(gap.clone()),
            Exit::Jump(address, target) => (Some(address), target),
            Exit::Call { address, target, .. } => (address, target),
        };
        if let Some(address) = address {
            let destination =
                wave.read_uniform(address, Type::B64).ok_or_else(unsupported)? - wave.image();
            wave.registers.set(Register::DESTINATION, destination);
        }
        if let Exit::Call { link, next, .. } = code.exit {
            let way_back = wave.image() + Graph::return_address(self.graph.neighbour(node, next));
            wave.write_uniform(link, way_back).ok_or_else(unsupported)?;
        }
        Ok(match (address, target) {
            (Some(_), Target::Code(expected)) => {
                self.dispatch(vec![(self.wave.program.text.distance(expected), successor(0))])
            }
            _ => Terminator::Jump(successor(0)),
        })
    }

    /// A jump to whichever of `cases` the last computed destination is.
    fn dispatch(&mut self, cases: Vec<(u64, Block)>) -> Terminator {
        let nowhere = self.wave.b.add_block();
        self.wave.b.terminate(nowhere, Terminator::Trap(Trap::BadJump, self.wave.pc));
        Terminator::Switch(self.wave.registers.get(Register::DESTINATION).value(), cases, nowhere)
    }

    fn leave(&mut self, block: Block, terminator: Terminator) -> Result<(), Gap> {
        self.wave.b.terminate(block, terminator);
        for next in self.wave.b.successors(block).into_iter().filter(|&next| next != self.end) {
            self.wave.registers.pass_to(next);
            if *self.modes.entry(next).or_insert(self.wave.mode) != self.wave.mode {
                return Err(Gap { offset: self.wave.pc, cause: Cause::AmbiguousMode });
            }
        }
        Ok(())
    }
}
